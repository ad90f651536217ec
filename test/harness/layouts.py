"""Every layout of a matrix on a 2x2x2 mesh, and programs that reshard between layouts."""

import itertools

CUBE = 'mf.mesh @cube = <["a"=2, "b"=2, "c"=2]>\n'
EVEN, UNEVEN = (16, 24), (13, 7)


def matrix_layouts():
    """The 49 ways to split rows and columns, as (axes of the rows, axes of the columns)."""
    return [
        ("".join(axes[:cut]), "".join(axes[cut:]))
        for count in range(4)
        for axes in itertools.permutations("abc", count)
        for cut in range(count + 1)
    ]


def layout_pairs():
    return list(itertools.permutations(matrix_layouts(), 2))


def spell(layout):
    """A layout as the inside of an #mf.sharding. Such text passes through, for other meshes."""
    if isinstance(layout, str):
        return layout
    dims = (", ".join(f'"{axis}"' for axis in axes) for axes in layout)
    return "@cube, [" + ", ".join(f"{{{dim}}}" for dim in dims) + "]"


def reshard_program(pairs, shape=EVEN, dtype="f32", meshes=CUBE):
    """One @main with an argument and a result for each (source, target)."""
    sources, targets = (
        [f"tensor<{shape[0]}x{shape[1]}x{dtype}, #mf.sharding<{spell(layout)}>>" for layout in side]
        for side in zip(*pairs, strict=True)
    )
    numbers = range(len(sources))
    arguments = ", ".join(f"%in{n}: {sources[n]}" for n in numbers)
    body = "".join(
        f"  %out{n} = mf.reshard %in{n} : {sources[n]} to {targets[n]}\n" for n in numbers
    )
    values = ", ".join(f"%out{n}" for n in numbers)
    return (
        f"{meshes}func.func @main({arguments}) -> ({', '.join(targets)}) {{\n"
        f"{body}  return {values} : {', '.join(targets)}\n}}\n"
    )
