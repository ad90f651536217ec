"""Times the GPT-2 block beside its matrix products alone, and twelve calls' compile beside one's.

python3 bench/block.py build/bin
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

VARIANT = Path(__file__).resolve().parent.parent / "examples" / "gpt2_variant.py"
ROUNDS = 7

# Each product of the block, with its shardings and how often the block has it.
# "/" marks the dimension that is split, and "+" a result that is a pending sum.
PRODUCTS = [
    (3, "sd,de->se", "512x768", "768x/768", "512x/768"),
    (1, "shd,thd->hst", "512x/12x64", "512x/12x64", "/12x512x512"),
    (1, "hst,thd->shd", "/12x512x512", "512x/12x64", "512x/12x64"),
    (1, "sd,de->se", "512x/768", "/768x768", "512x768+"),
    (1, "sd,df->sf", "512x768", "768x/3072", "512x/3072"),
    (1, "sf,fd->sd", "512x/3072", "/3072x768", "512x768+"),
]


def tensor(spelling: str) -> str:
    dims = ", ".join('{"tp"}' if "/" in size else "{}" for size in spelling.split("x"))
    pending = ', partial = sum{"tp"}' if "+" in spelling else ""
    return f"tensor<{re.sub('[/+]', '', spelling)}xf32, #mf.sharding<@mesh, [{dims}]{pending}>>"


def write_products() -> str:
    """A program of the block's products and nothing else: no communication, no other kernel."""
    arguments, body, results = [], "", []
    products = [product for count, *product in PRODUCTS for _ in range(count)]
    for n, (equation, *spellings) in enumerate(products):
        left, right, result = map(tensor, map(str, spellings))
        weight = "" if "h" in str(equation) else " {mf.weight}"
        arguments += [f"%a{n}: {left}", f"%b{n}: {right}{weight}"]
        body += f'  %c{n} = mf.einsum "{equation}" %a{n}, %b{n} : ({left}, {right}) -> {result}\n'
        results.append(result)
    values = ", ".join(f"%c{n}" for n in range(len(results)))
    types = ", ".join(results)
    return (
        'mf.mesh @mesh = <["tp"=2]>\n'
        f"func.func @main({', '.join(arguments)}) -> ({types}) {{\n"
        f"{body}  return {values} : {types}\n}}\n"
    )


def run(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def time_compile(tools: Path, text: str, output: Path) -> float:
    start = time.perf_counter()
    run(tools / "meshfuse-compile", "-", "-o", output, stdin=text)
    return (time.perf_counter() - start) * 1e3


def time_run(tools: Path, program: Path) -> float:
    printed = run(tools / "meshfuse-run", program, "--random-inputs", "0", "--benchmark", "10")
    return float(re.findall(r"median ([\d.]+) ms", printed)[0])


def compare(names: tuple[str, str], rounds: list[tuple[float, float]]) -> None:
    first, second = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{names[0]}: {first:.1f} ms; {names[1]}: {second:.1f} ms; ratio {first / second:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="the folder of meshfuse-compile and meshfuse-run")
    tools = parser.parse_args().tools
    one, twelve = (run(sys.executable, VARIANT, "--layers", layers) for layers in ("1", "12"))
    with tempfile.TemporaryDirectory() as folder:
        block, products = Path(folder, "block.mfx"), Path(folder, "products.mfx")
        # The two sides take turns, so that a change in the machine's load falls on both.
        compare(
            ("compiling twelve calls of the block", "one call"),
            [
                (time_compile(tools, twelve, block), time_compile(tools, one, block))
                for _ in range(ROUNDS)
            ],
        )
        time_compile(tools, write_products(), products)
        compare(
            ("running the block", "its products alone"),
            [(time_run(tools, block), time_run(tools, products)) for _ in range(ROUNDS)],
        )


if __name__ == "__main__":
    main()
