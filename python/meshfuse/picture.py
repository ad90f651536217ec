"""Which device holds what, as text."""

from collections import defaultdict

from .layout import Layout

_MOST_DEVICES_NAMED = 8


def draw(layout: Layout) -> str:
    """Grids of the devices that hold each part: one for each part of the leading dimensions."""
    sharding = layout.sharding
    holders = defaultdict(list)
    idle = []
    for device, box in layout.boxes.items():
        if 0 in layout.shape_on(device):
            idle.append(device)
        else:
            holders[tuple((part.start, part.stop) for part in box)].append(device)

    lines = [f"{list(layout.shape)} on {sharding}"]
    for leading in sorted({box[:-2] for box in holders}):
        if leading:
            lines.append(f"[{', '.join(map(_span, leading))}, :, :]")
        lines += _grid({box[-2:]: held for box, held in holders.items() if box[:-2] == leading})
    if sharding.partial:
        lines.append(f"each part is a pending {sharding.reduction} over {sharding.partial}")
    if idle:
        lines.append(f"empty on {_names(idle)}")
    return "\n".join(lines)


def _span(bounds: tuple[int, int]) -> str:
    return f"{bounds[0]}:{bounds[1]}"


def _names(devices: list[int]) -> str:
    more = len(devices) - _MOST_DEVICES_NAMED
    return ", ".join(map(str, devices[:_MOST_DEVICES_NAMED])) + (f" +{more}" if more > 0 else "")


def _grid(holders: dict[tuple[tuple[int, int], ...], list[int]]) -> list[str]:
    """For boxes of at most two dimensions. A missing dimension has one part, without a label."""
    rows = sorted({box[:-1] for box in holders})
    columns = sorted({box[-1:] for box in holders})
    labels = {part: "".join(map(_span, part)) for part in rows + columns}
    cells = [[_names(holders[row + column]) for column in columns] for row in rows]
    widths = [
        max(len(labels[column]), *(len(line[index]) for line in cells)) + 2
        for index, column in enumerate(columns)
    ]

    def rule(left: str, middle: str, right: str) -> str:
        return left + middle.join("─" * width for width in widths) + right

    def join(texts: list[str], bar: str) -> str:
        return bar + bar.join(map(str.center, texts, widths)) + bar

    lines = [join([labels[column] for column in columns], " ")]
    for index, row in enumerate(rows):
        lines.append(rule(*("├┼┤" if index else "┌┬┐")))
        lines.append(f"{join(cells[index], '│')} {labels[row]}")
    lines.append(rule(*"└┴┘"))
    return [line.rstrip() for line in lines if line.strip()]
