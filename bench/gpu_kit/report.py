"""The kit's table, and the speed targets."""

import statistics
from dataclasses import dataclass, field

from workloads import Workload

from .peers import Figures

PEERS = ["torch.compile", "JAX"]
#: For each contestant, its figures on each workload.
Results = dict[str, dict[str, Figures]]

SHARE_OF_COPY = 0.85
LATENCY_SPEED_UP = 2


@dataclass
class Row:
    name: str
    verdict: str
    figures: str = ""
    #: Any of these fails the run. A missed target is none.
    failures: list[str] = field(default_factory=list)


def judged(name: str, figures: str, failures: list[str]) -> Row:
    return Row(name, "FAILED" if failures else "passed", figures, failures)


def failures_among(told: dict[str, Figures]) -> list[str]:
    return [f"{name}: {told[name]['failure']}" for name in told if "failure" in told[name]]


def workload_row(workload: Workload, results: Results) -> Row:
    told = {contestant: figures[workload.name] for contestant, figures in results.items()}
    parts = [
        f"{contestant} {figures['ms']:.4f} ms {figures.get('note', '')}".rstrip()
        for contestant, figures in told.items()
        if "ms" in figures
    ]
    return judged(workload.name, ", ".join(parts), failures_among(told))


def copy_row(copy: Figures) -> Row:
    if "failure" in copy:
        return judged("copy bandwidth", "", [copy["failure"]])
    figures = f"{copy['bytes_per_second'] / 1e9:.0f} GB/s, read plus written"
    return Row("copy bandwidth", "measured", figures)


def target_row(name: str, ratios: dict[str, float | None], least: float, form: str) -> Row:
    """Every ratio must reach `least`. `form` words one, from its value and its key."""
    known = {key: ratio for key, ratio in ratios.items() if ratio is not None}
    figures = ", ".join(form.format(ratio, key) for key, ratio in known.items())
    if len(known) < len(ratios):
        return Row(f"target: {name}", "not measured", figures)
    return Row(f"target: {name}", "met" if min(known.values()) >= least else "MISSED", figures)


def share_of_copy(workload: Workload, results: Results, copy: Figures) -> float | None:
    ours = results["meshfuse"][workload.name]
    if "failure" in ours or "failure" in copy:
        return None
    return float(workload.least_bytes / (ours["ms"] / 1e3) / copy["bytes_per_second"])


def speed_up(results: Results, peer: str, names: list[str]) -> float | None:
    """The geometric mean of the peer's time over meshfuse's."""
    pairs = [(results[peer][name], results["meshfuse"][name]) for name in names]
    if any("failure" in figures for pair in pairs for figures in pair):
        return None
    return statistics.geometric_mean(theirs["ms"] / ours["ms"] for theirs, ours in pairs)


def target_rows(workloads: list[Workload], results: Results, copy: Figures) -> list[Row]:
    rows = [
        target_row(
            f"{workload.name} at {SHARE_OF_COPY:.0%} of the copy",
            {"copy": share_of_copy(workload, results, copy)},
            SHARE_OF_COPY,
            "{0:.1%} of the {1}",
        )
        for workload in workloads
        if workload.limit == "memory"
    ]
    as_fast = "{0:.3f} times as fast as {1}"
    names = [workload.name for workload in workloads]
    means = {peer: speed_up(results, peer, names) for peer in PEERS}
    latency = {"torch.compile": speed_up(results, "torch.compile", ["latency"])}
    return [
        *rows,
        target_row("geometric mean level with each peer", means, 1, as_fast),
        target_row("latency twice as fast as torch.compile", latency, LATENCY_SPEED_UP, as_fast),
    ]


def format_report(title: str, rows: list[Row]) -> str:
    """The table comes last, for a reader who sees only the end."""
    lines = [
        f"{row.name}: {failure.strip().splitlines()[0][:200]}"
        for row in rows
        for failure in row.failures
    ]
    names = max(len(row.name) for row in rows)
    verdicts = max(len(row.verdict) for row in rows)
    lines += ["", title, ""]
    lines += [f"{r.name:{names}}  {r.verdict:{verdicts}}  {r.figures}".rstrip() for r in rows]
    return "\n".join(lines)
