"""Makes a program from a seed. Its arithmetic is exact, so any difference is a fault."""

import math
import random

from .program import EXACT, INPUT_BOUND, Function, Node, Program, Result

SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 6, 7, 8, 8, 9, 10, 12, 16, 17, 33]
TYPES = ["i32"] * 5 + ["f32"] * 4 + ["i64", "i8", "f64", "bf16", "f16"]
REDUCTIONS = ["sum", "sum", "sum", "max", "min", "prod"]
MAX_ELEMENTS = 40_000
MAX_RANK = 5


class RejectedError(Exception):
    """The op that was drawn does not suit the values at hand."""


def require(condition):
    if not condition:
        raise RejectedError


def without(values, dims):
    return tuple(value for dim, value in enumerate(values) if dim not in dims)


def replaced(values, dim, *new):
    return (*values[:dim], *new, *values[dim + 1 :])


def literal(value, dtype):
    if dtype == "i1":
        return "true" if value % 2 else "false"
    return f"{value}.0" if dtype in EXACT else str(value)


class Layouts:
    """Up to three meshes, which may be permuted, overlapping or disjoint."""

    def __init__(self, rng, devices):
        self.rng = rng
        self.density = rng.choice([0.05, 0.15, 0.4])
        self.meshes, self.text = [], ""
        for number in range(rng.choice([1, 1, 2, 3])):
            sizes = [devices + 1]
            while math.prod(sizes) > devices:
                sizes = rng.choices([1, 2, 2, 2, 3, 4, 5], k=rng.choice([0, 1, 1, 1, 2, 2, 2, 3]))
            axes = ", ".join(f'"{name}"={size}' for name, size in zip("abc", sizes, strict=False))
            chosen = rng.sample(range(devices), math.prod(sizes))
            listed = f", devices={chosen}" if rng.random() < 0.6 else ""
            self.text += f"mf.mesh @m{number} = <[{axes}]{listed}>\n"
            self.meshes.append("abc"[: len(sizes)])

    def draw(self, shape, dtype, chance=1.0):
        rng = self.rng
        if rng.random() >= chance:
            return None
        mesh = 0 if rng.random() < 0.6 else rng.randrange(len(self.meshes))
        dims, partial = [[] for _ in shape], []
        for axis in rng.sample(self.meshes[mesh], len(self.meshes[mesh])):
            # Random addends of a float would round.
            if rng.random() < 0.12 and dtype not in EXACT:
                partial.append(f'"{axis}"')
            elif shape and rng.random() < 0.75:
                rng.choice(dims).append(f'"{axis}"')
        splits = []
        for size, axes in zip(shape, dims, strict=True):
            units = [unit for unit in range(2, size + 1) if size % unit == 0]
            unit = f" unit {rng.choice(units)}" if axes and units and rng.random() < 0.2 else ""
            splits.append(f"{{{', '.join(axes)}}}{unit}")
        pending = f", partial = {rng.choice(REDUCTIONS)}{{{', '.join(partial)}}}" if partial else ""
        return f"@m{mesh}, [{', '.join(splits)}]{pending}"


class Builder:
    """Adds random ops to one function. Each `op_` method draws one kind."""

    def __init__(self, rng, layouts, parameters=None, depth=0):
        self.rng, self.layouts, self.depth = rng, layouts, depth
        self.is_main = parameters is None
        self.values = list(parameters or [])

    def grow(self, count):
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("op_")]
        kinds += [self.op_binary] * 3 + [self.op_reduce, self.op_einsum, self.op_normalize]
        if not self.values:
            self.input(self.shape(), self.rng.choice(TYPES))
        while count > 0:
            try:
                # Recent values are likelier, which makes chains.
                back = min(int(self.rng.expovariate(0.5)), len(self.values) - 1)
                self.rng.choice(kinds)(self.values[-1 - back])
                count -= 1
            except RejectedError:
                pass

    def size(self):
        return self.rng.choice(SIZES[1:] if self.rng.random() < 0.8 else SIZES)

    def shape(self):
        return tuple(self.size() for _ in range(self.rng.choice([0, 1, 2, 2, 2, 3])))

    def dim(self, value):
        require(value.shape)
        return self.rng.randrange(len(value.shape))

    def add(self, op, operands, shape, dtype=None, bound=None):
        dtype = dtype or operands[0].dtype
        bound = max((operand.bound for operand in operands), default=0) if bound is None else bound
        require(len(shape) <= MAX_RANK and math.prod(max(n, 1) for n in shape) <= MAX_ELEMENTS)
        require(bound <= EXACT.get(dtype, math.inf))
        sharding = self.layouts.draw(shape, dtype, self.layouts.density)
        node = Node(tuple(shape), dtype, op, operands, sharding, bound if dtype in EXACT else 0)
        self.values.append(node)
        return node

    def input(self, shape, dtype):
        node = self.add("", [], shape, dtype, INPUT_BOUND)
        node.sharding = self.layouts.draw(shape, dtype, 0.85)
        node.weight = self.rng.random() < 0.3
        return node

    def like(self, shape, dtype):
        """An old value of this type, or a new one."""
        old = [v for v in self.values if (v.shape, v.dtype) == (tuple(shape), dtype)]
        draw = self.rng.random()
        if old and draw < 0.5:
            return self.rng.choice(old)
        if self.is_main and draw < 0.85:
            return self.input(shape, dtype)
        if shape and dtype != "i1" and self.rng.random() < 0.5:
            dim = self.rng.randrange(len(shape))
            return self.add(f"mf.iota dim {dim}", [], shape, dtype, shape[dim])

        def nested(sizes):
            if not sizes:
                return literal(self.rng.randint(-3, 3), dtype)
            return f"[{', '.join(nested(sizes[1:]) for _ in range(sizes[0]))}]"

        stored = 0 < math.prod(shape) < 64 and self.rng.random() < 0.5
        return self.add(
            f"mf.constant dense<{nested(shape if stored else ())}>", [], shape, dtype, 3
        )

    def indices(self, shape, size):
        """Mostly in range, with some below and above."""
        raw = self.like(shape, self.rng.choice(["i32", "i64"]))
        limit = self.add(f"mf.constant dense<{size + 2}>", [], shape, raw.dtype)
        return self.add("mf.rem {0}, {1}", [raw, limit], shape)

    def op_unary(self, x):
        op = self.rng.choice(["neg", "neg", "abs", "sign"] if x.dtype != "i1" else ["not"])
        self.add(f"mf.{op} {{0}}", [x], x.shape)

    def op_binary(self, x, y=None):
        y = y or self.like(x.shape, x.dtype)
        ops = ["add", "add", "sub", "mul", "max", "min"] if x.dtype != "i1" else ["and", "or"]
        op = self.rng.choice(ops if x.dtype in EXACT else [*ops, "xor"])
        bound = x.bound * y.bound if op == "mul" else x.bound + y.bound
        self.add(f"mf.{op} {{0}}, {{1}}", self.rng.sample([x, y], 2), x.shape, bound=bound)

    def op_select(self, x):
        y = self.like(x.shape, x.dtype)
        predicate = self.rng.choice(["eq", "ne", "lt", "le", "gt", "ge"])
        condition = self.add(f"mf.compare {predicate} {{0}}, {{1}}", [x, y], x.shape, "i1")
        if self.rng.random() < 0.8:
            operands = [condition, x, self.like(x.shape, x.dtype)]
            self.add("mf.select {0}, {1}, {2}", operands, x.shape, x.dtype)

    def op_cast(self, x):
        dtype = self.rng.choice(TYPES)
        if dtype in EXACT and x.dtype not in (*EXACT, "i1"):
            limit = self.add("mf.constant dense<7>", [], x.shape, x.dtype)
            x = self.add("mf.rem {0}, {1}", [x, limit], x.shape)
        self.add("mf.cast {0}", [x], x.shape, dtype, x.bound if x.dtype in EXACT else 7)

    def op_reshard(self, x):
        self.add("mf.reshard {0}", [x], x.shape).sharding = self.layouts.draw(x.shape, x.dtype)

    def op_random_bits(self, x):
        self.add("mf.random_bits {0}", [self.like((), "i64")], x.shape, "i32")

    def op_broadcast(self, x):
        shape = [self.size() if n == 1 and self.rng.random() < 0.5 else n for n in x.shape]
        new = self.rng.randint(0, len(shape))
        shape.insert(new, self.size())
        self.add(f"mf.broadcast {{0}} dims {list(without(range(len(shape)), [new]))}", [x], shape)

    def op_transpose(self, x):
        dims = self.rng.sample(range(len(x.shape)), len(x.shape))
        self.add(f"mf.transpose {{0}} dims {dims}", [x], [x.shape[dim] for dim in dims])

    def op_reshape(self, x):
        first = self.rng.randint(0, len(x.shape))
        last = self.rng.randint(first, len(x.shape))
        rest, sizes = math.prod(x.shape[first:last]), []
        for _ in range(self.rng.randint(0, 2)):
            sizes.append(self.rng.choice([n for n in range(1, (rest or 3) + 1) if rest % n == 0]))
            rest //= sizes[-1]
        self.add("mf.reshape {0}", [x], (*x.shape[:first], *sizes, rest, *x.shape[last:]))

    def op_slice(self, x):
        starts, steps, shape = [], [], []
        for size in x.shape:
            cut = self.rng.random() < 0.6
            starts.append(self.rng.randint(0, size // 2) if cut else 0)
            steps.append(self.rng.choice([1, 1, 1, 2, 3]) if cut else 1)
            most = len(range(starts[-1], size, steps[-1]))
            shape.append(
                self.rng.choice([most, self.rng.randint(most // 2, most)]) if cut else most
            )
        suffix = f" steps {steps}" if max(steps, default=1) > 1 else ""
        self.add(f"mf.slice {{0}} starts {starts}{suffix}", [x], shape)

    def op_split(self, x):
        """Uses of equal parts of one value, as of a fused QKV product."""
        dim = self.dim(x)
        part = x.shape[dim] // 2
        halves = [
            self.add(
                f"mf.slice {{0}} starts {list(replaced((0,) * len(x.shape), dim, start))}",
                [x],
                replaced(x.shape, dim, part),
            )
            for start in (0, part)
        ]
        self.op_binary(*halves)

    def op_concat(self, x):
        dim = self.dim(x)
        parts = [x] + [
            self.like(replaced(x.shape, dim, self.rng.choice([x.shape[dim], self.size()])), x.dtype)
            for _ in range(self.rng.randint(1, 2))
        ]
        self.rng.shuffle(parts)
        names = ", ".join(f"{{{n}}}" for n in range(len(parts)))
        total = sum(part.shape[dim] for part in parts)
        self.add(f"mf.concat {names} dim {dim}", parts, replaced(x.shape, dim, total))

    def op_pad(self, x):
        require(x.dtype != "i1")
        starts = [self.rng.choice([0, 0, 1, 3]) for _ in x.shape]
        shape = [
            n + low + self.rng.choice([0, 0, 2]) for n, low in zip(x.shape, starts, strict=True)
        ]
        value = f"{literal(self.rng.choice([0, 3]), x.dtype)} : {x.dtype}"
        self.add(f"mf.pad {{0}} starts {starts} value ({value})", [x], shape, bound=x.bound + 3)

    def reduction(self, x, count):
        """A kind of reduction of `count` elements that stays finite, and its bound."""
        kind = self.rng.choice(REDUCTIONS)
        require(x.dtype not in EXACT or kind == "sum" or (count > 0 and kind != "prod"))
        return kind, x.bound * (max(count, 1) if kind == "sum" else 1)

    def op_reduce(self, x):
        dims = sorted({self.dim(x) for _ in range(self.rng.choice([1, 1, 2]))})
        kind, bound = self.reduction(x, math.prod(x.shape[dim] for dim in dims))
        return dims, self.add(
            f"mf.reduce {kind} {{0}} dims {dims}", [x], without(x.shape, dims), bound=bound
        )

    def op_normalize(self, x):
        """A reduction that is used again beside its input, as in a softmax."""
        dims, reduced = self.op_reduce(x)
        kept = list(without(range(len(x.shape)), dims))
        self.op_binary(x, self.add(f"mf.broadcast {{0}} dims {kept}", [reduced], x.shape))

    def op_argmax(self, x):
        dim = self.dim(x)
        require(x.shape[dim] > 0)
        self.add(f"mf.argmax {{0}} dim {dim}", [x], without(x.shape, [dim]), "i32")

    def op_scan(self, x):
        dim = self.dim(x)
        kind, bound = self.reduction(x, x.shape[dim])
        self.add(f"mf.scan {kind} {{0}} dim {dim}", [x], x.shape, bound=bound)

    def op_einsum(self, x):
        require(x.dtype != "i1")
        sizes = dict(zip("abcde", x.shape, strict=False))
        left = "".join(sizes)
        roles = {letter: self.rng.choice(["free", "sum", "sum", "batch"]) for letter in left}
        for letter in "nm"[: self.rng.choice([0, 1, 1, 1, 2])]:
            sizes[letter], roles[letter] = self.size(), "new"
        right, out = (
            "".join(self.rng.sample(letters, len(letters)))
            for letters in ([k for k in roles if roles[k] != role] for role in ("free", "sum"))
        )
        y = self.like([sizes[letter] for letter in right], x.dtype)
        terms = math.prod(sizes[letter] for letter in roles if roles[letter] == "sum")
        shape = [sizes[letter] for letter in out]
        op = f'mf.einsum "{left},{right}->{out}" {{0}}, {{1}}'
        product = self.add(op, [x, y], shape, bound=x.bound * y.bound * terms)
        if shape and self.rng.random() < 0.4:
            bias = self.like(shape[-1:], x.dtype)
            self.op_binary(
                product, self.add(f"mf.broadcast {{0}} dims [{len(out) - 1}]", [bias], shape)
            )

    def lookup(self, x):
        """Indices into `x`, the attributes of the lookup, and the shape of what it finds."""
        dim = self.dim(x)
        batch = self.rng.randint(0, dim)
        own = self.shape()[:2]
        indices = self.indices(x.shape[:batch] + own, x.shape[dim])
        return indices, f"dim {dim} batch {batch}", replaced(x.shape, dim, *own)

    def op_gather(self, x):
        indices, attributes, shape = self.lookup(x)
        self.add(f"mf.gather {{0}}, {{1}} {attributes}", [x, indices], shape)

    def op_scatter(self, x):
        indices, attributes, shape = self.lookup(x)
        updates = self.like(shape, x.dtype)
        op = f"mf.scatter {self.rng.choice(['add', 'overwrite'])} {{0}}, {{1}}, {{2}} {attributes}"
        bound = x.bound + updates.bound * math.prod(indices.shape)
        self.add(op, [x, indices, updates], x.shape, bound=bound)

    def op_dynamic(self, x):
        dim = self.dim(x)
        offset = self.indices((), x.shape[dim])
        shape = replaced(x.shape, dim, self.rng.randint(0, x.shape[dim] + 1))
        if self.rng.random() < 0.4:
            self.add(f"mf.dynamic_slice {{0}}, {{1}} dim {dim}", [x, offset], shape)
        else:
            operands = [x, offset, self.like(shape, x.dtype)]
            self.add(f"mf.dynamic_update {{0}}, {{1}}, {{2}} dim {dim}", operands, x.shape)

    def op_call(self, x):
        """One or two calls of a new function. Its floats would need bounds for each call."""
        require(self.depth < 2 and x.dtype not in EXACT)
        shapes = [x.shape, self.rng.choice([x.shape, self.shape()])]
        parameters = [Node(s, x.dtype, sharding=self.layouts.draw(s, x.dtype, 0.1)) for s in shapes]
        body = Builder(self.rng, self.layouts, parameters, self.depth + 1)
        body.grow(self.rng.randint(1, 5))
        last = body.values[-1]
        result = Result(last, self.layouts.draw(last.shape, last.dtype, 0.1))
        name = f"f{self.rng.getrandbits(32)}"
        callee = Function(name, parameters, [result], inline=self.rng.random() < 0.2)
        for _ in range(self.rng.randint(1, 2)):
            operands = [x, self.like(shapes[1], x.dtype)]
            call = self.add(
                f"mf.call @{name}({{0}}, {{1}})", operands, last.shape, last.dtype, last.bound
            )
            call.callee = callee
            x = call if (call.shape, call.dtype) == (x.shape, x.dtype) else x


def generate(seed, devices=8):
    rng = random.Random(seed)
    layouts = Layouts(rng, devices)
    builder = Builder(rng, layouts)
    builder.grow(rng.randint(1, 14))

    used = {operand for node in builder.values for operand in node.operands}
    ends = [node for node in builder.values if node not in used and node.op][-4:]
    results, states = [], set()
    for node in ends + rng.choices(builder.values, k=rng.randint(0 if ends else 1, 2)):
        fitting = [
            value
            for value in builder.values
            if not value.op and value not in states and value.type() == node.type()
        ]
        state = rng.choice(fitting) if fitting and node.dtype not in EXACT else None
        state = state if rng.random() < 0.6 else None
        states.add(state)
        results.append(Result(node, layouts.draw(node.shape, node.dtype, 0.6), state))
    return Program(layouts.text, Function("main", [], results))
