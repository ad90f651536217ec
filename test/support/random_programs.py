"""Random programs of many ops, for what single ops cannot show: propagation, fusion, memory reuse.

PYTHONPATH=test python -m support.random_programs 0 100 | meshfuse-check - --split-input-file
"""

import math
import random
import sys
from dataclasses import dataclass, replace

from .suite.programs import MESHES, signature

AXES = {"one": "", "low": "x", "trio": "x", "shuffled": "x", "grid": "ab"}
SIZES = [1, 2, 3, 4, 5, 6, 8, 12, 19]
LARGEST = 4000
CALLEE = """\
func.func private @f(%a: !t, %b: !t) -> (!t, !t) attributes {no_inline} {
  %sum = mf.add %a, %b : !t
  return %sum, %a : !t, !t
}
"""


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]
    element: str
    sharding: str = ""

    @property
    def type(self):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}{self.sharding}>"


def with_size(shape, dim, size):
    return (*shape[:dim], size, *shape[dim + 1 :])


class Program:
    """Each `add_*` method applies one kind of op to a value, or gives None if it does not fit."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.mesh = self.random.choice(list(AXES))
        # Integers wrap exactly in any order, so nothing excuses a difference in them.
        self.element = self.random.choice(["i32", "i32", "i64", "f32"])
        self.arguments = {}
        self.values = []
        self.lines = []
        self.functions = []

    def sharding(self, shape, partial=False):
        mesh = self.mesh if self.random.random() < 0.93 else self.random.choice(list(AXES))
        dims = [[] for _ in range(len(shape) + 1)]
        for axis in self.random.sample(AXES[mesh], len(AXES[mesh])):
            self.random.choice(dims).append(f'"{axis}"')
        *splits, unused = (f"{{{', '.join(axes)}}}" for axes in dims)
        for dim, size in enumerate(shape):
            if dims[dim] and size % 2 == 0 and self.random.random() < 0.3:
                splits[dim] += " unit 2"
        pending = f", partial = {self.random.choice(['sum', 'max'])}{unused}" if partial else ""
        return f", #mf.sharding<@{mesh}, [{', '.join(splits)}]{pending}>"

    def argument(self, shape, element=None):
        sharding = self.sharding(shape, partial=self.random.random() < 0.15)
        value = Value(f"%arg{len(self.arguments)}", shape, element or self.element)
        value = replace(value, sharding=sharding) if self.random.random() < 0.8 else value
        self.arguments[value] = " {mf.weight}" if self.random.random() < 0.3 else ""
        return value

    def operand(self, shape):
        """An earlier value of this shape, or a new argument."""
        known = [value for value in self.values if value.shape == shape]
        return (
            self.random.choice(known)
            if known and self.random.random() < 0.7
            else self.argument(shape)
        )

    def emit(self, op, operands, shape, element=None, sharding=None):
        if math.prod(shape) > LARGEST:
            return None
        if sharding is None:
            sharding = self.sharding(shape) if self.random.random() < 0.15 else ""
        result = Value(f"%{len(self.lines)}", tuple(shape), element or self.element, sharding)
        op = op.format(*(value.name for value in operands))
        types = signature(op, [value.type for value in operands], result.type)
        self.lines.append(f"  {result.name} = {op} : {types}\n")
        return result

    def dim(self, x):
        return self.random.randrange(len(x.shape))

    def add_unary(self, x):
        names = ["neg", "abs", "tanh", "gelu"] if self.element == "f32" else ["neg", "abs", "not"]
        return self.emit(f"mf.{self.random.choice(names)} {{0}}", [x], x.shape)

    def add_binary(self, x, other=None):
        name = self.random.choice(["add", "add", "sub", "mul", "max"])
        other = other or self.operand(x.shape)
        if other == x and name == "sub":
            return None
        return self.emit(f"mf.{name} {{0}}, {{1}}", [x, other], x.shape)

    def add_select(self, x):
        """Positions choose, because computed floats that nearly tie could choose either way."""
        limits = self.argument(x.shape, "i32")
        positions = self.emit(f"mf.iota dim {self.dim(x)}", [], x.shape, "i32")
        chosen = self.emit("mf.compare lt {0}, {1}", [positions, limits], x.shape, "i1")
        return self.emit("mf.select {0}, {1}, {2}", [chosen, x, self.operand(x.shape)], x.shape)

    def add_casts(self, x):
        other = self.emit("mf.cast {0}", [x], x.shape, "f64" if self.element == "f32" else "i8")
        return self.emit("mf.cast {0}", [other], x.shape)

    def add_iota(self, x):
        return self.add_binary(x, self.emit(f"mf.iota dim {self.dim(x)}", [], x.shape))

    def add_bias(self, x):
        dim = self.dim(x)
        bias = self.operand((x.shape[dim],))
        return self.add_binary(x, self.emit(f"mf.broadcast {{0}} dims [{dim}]", [bias], x.shape))

    def add_reduce(self, x):
        rank = len(x.shape)
        dims = sorted(self.random.sample(range(rank), self.random.randint(1, rank)))
        kept = [dim for dim in range(rank) if dim not in dims]
        kind = self.random.choice(["sum", "sum", "max", "min"])
        reduced = self.emit(f"mf.reduce {kind} {{0}} dims {dims}", [x], [x.shape[d] for d in kept])
        if kept and self.random.random() < 0.5:
            return reduced
        return self.add_binary(x, self.emit(f"mf.broadcast {{0}} dims {kept}", [reduced], x.shape))

    def add_scan(self, x):
        kind = self.random.choice(["sum", "max"])
        return self.emit(f"mf.scan {kind} {{0}} dim {self.dim(x)}", [x], x.shape)

    def add_transpose(self, x):
        dims = self.random.sample(range(len(x.shape)), len(x.shape))
        return self.emit(f"mf.transpose {{0}} dims {dims}", [x], [x.shape[dim] for dim in dims])

    def add_reshape(self, x):
        shape, rest = [], math.prod(x.shape)
        for _ in range(self.random.randint(0, 2)):
            shape.append(self.random.choice([n for n in range(1, rest + 1) if rest % n == 0]))
            rest //= shape[-1]
        return self.emit("mf.reshape {0}", [x], [*shape, rest])

    def add_slice(self, x):
        dim = self.dim(x)
        start, step = self.random.randrange(x.shape[dim]), self.random.choice([1, 1, 2])
        size = self.random.randint(1, len(range(start, x.shape[dim], step)))
        starts = list(with_size([0] * len(x.shape), dim, start))
        steps = list(with_size([1] * len(x.shape), dim, step))
        return self.emit(
            f"mf.slice {{0}} starts {starts} steps {steps}", [x], with_size(x.shape, dim, size)
        )

    def add_concat(self, x):
        dim = self.dim(x)
        shape = with_size(x.shape, dim, 2 * x.shape[dim])
        return self.emit(f"mf.concat {{0}}, {{1}} dim {dim}", [x, self.operand(x.shape)], shape)

    def add_pad(self, x):
        starts = [self.random.randint(0, 2) for _ in x.shape]
        shape = [
            size + start + self.random.randint(0, 1)
            for size, start in zip(x.shape, starts, strict=True)
        ]
        value = f"{'1.0' if self.element == 'f32' else 1} : {self.element}"
        return self.emit(f"mf.pad {{0}} starts {starts} value ({value})", [x], shape)

    def add_einsum(self, x):
        dim, columns = self.dim(x), self.random.choice(SIZES)
        letters = "abc"[: len(x.shape)]
        equation = f"{letters},{letters[dim]}n->{letters.replace(letters[dim], 'n')}"
        operands = [x, self.operand((x.shape[dim], columns))]
        return self.emit(
            f'mf.einsum "{equation}" {{0}}, {{1}}', operands, with_size(x.shape, dim, columns)
        )

    def add_lookup(self, x):
        dim, count = self.dim(x), self.random.choice(SIZES)
        indices, shape = self.argument((count,), "i32"), with_size(x.shape, dim, count)
        mode = self.random.choice(["add", "overwrite", None])
        if not mode:
            return self.emit(f"mf.gather {{0}}, {{1}} dim {dim}", [x, indices], shape)
        operands = [x, indices, self.operand(shape)]
        return self.emit(f"mf.scatter {mode} {{0}}, {{1}}, {{2}} dim {dim}", operands, x.shape)

    def add_update(self, x):
        dim = self.dim(x)
        update = self.operand(with_size(x.shape, dim, self.random.randint(1, x.shape[dim])))
        operands = [x, self.argument((), "i32"), update]
        return self.emit(f"mf.dynamic_update {{0}}, {{1}}, {{2}} dim {dim}", operands, x.shape)

    def add_reshard(self, x):
        sharding = self.sharding(x.shape, partial=self.random.random() < 0.2)
        return self.emit("mf.reshard {0}", [x], x.shape, sharding=sharding)

    def add_call(self, x):
        """Calls a function that is not inlined, and returns one of its arguments as well."""
        name, plain = f"@f{len(self.functions)}", replace(x, sharding="").type
        self.functions.append(CALLEE.replace("@f", name).replace("!t", plain))
        other, call = self.operand(x.shape), f"%{len(self.lines)}"
        self.lines.append(
            f"  {call}:2 = mf.call {name}({x.name}, {other.name})"
            f" : ({x.type}, {other.type}) -> ({plain}, {plain})\n"
        )
        self.values.append(replace(x, name=f"{call}#1", sharding=""))
        return replace(x, name=f"{call}#0", sharding="")

    def make_state(self, results):
        """Adds a result that takes over the memory of an argument of its shape, if there is one."""
        for argument, attributes in self.arguments.items():
            alike = [
                v for v in self.values if (v.shape, v.element) == (argument.shape, argument.element)
            ]
            if alike and argument.sharding and not attributes:
                self.arguments[argument] = f" {{mf.alias = {len(results)}}}"
                state = self.emit(
                    "mf.reshard {0}", [alike[-1]], argument.shape, sharding=argument.sharding
                )
                results += [state] if state else []
                return

    def write(self):
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        kinds += [self.add_binary, self.add_binary, self.add_reduce]
        self.values.append(
            self.argument(tuple(self.random.choices(SIZES[:-1], k=self.random.randint(1, 3))))
        )
        while len(self.lines) < 10:
            x = self.random.choice(self.values[-3:])
            self.values += filter(None, [self.random.choice(kinds)(x)])
        results = [self.values[-1], *self.random.sample(self.values, 2)]
        if self.random.random() < 0.3:
            self.make_state(results)
        arguments = ",\n    ".join(
            f"{v.name}: {v.type}{more}" for v, more in self.arguments.items()
        )
        types = ", ".join(value.type for value in results)
        names = ", ".join(value.name for value in results)
        header = f"func.func @main(\n    {arguments}\n) -> ({types}) {{\n"
        footer = f"  return {names} : {types}\n}}\n"
        return "".join([MESHES, *self.functions, header, *self.lines, footer])


def write_programs(seeds):
    """The programs of `seeds`, for --split-input-file."""
    return "// -----\n".join(f"// Seed {seed}.\n{Program(seed).write()}" for seed in seeds)


if __name__ == "__main__":
    print(write_programs(range(int(sys.argv[1]), int(sys.argv[2]))), end="")
