"""A program as data, so that it can be shrunk, and its text."""

from dataclasses import dataclass, field

#: The integers up to which each float type is exact.
EXACT = {"f64": 2**53, "f32": 2**24, "f16": 2**11, "bf16": 2**8}
#: A float input is made from an integer argument, and is no larger than this.
INPUT_BOUND = 4


@dataclass
class Node:
    """An op with one result. Without `op` it is an input."""

    shape: tuple[int, ...]
    dtype: str
    #: Without its types, and with {0}, {1}... for the operands.
    op: str = ""
    operands: list["Node"] = field(default_factory=list)
    sharding: str | None = None
    #: Floats hold integers of at most this size, so that no order of evaluation rounds.
    bound: int = 0
    weight: bool = False
    callee: "Function | None" = None

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def type(self, sharding=None, dtype=None):
        encoding = f", #mf.sharding<{sharding}>" if sharding else ""
        return f"tensor<{''.join(f'{n}x' for n in self.shape)}{dtype or self.dtype}{encoding}>"

    def own_type(self):
        return self.type(self.sharding)


@dataclass
class Result:
    node: Node
    sharding: str | None = None
    #: The input whose memory it takes over.
    state: Node | None = None


@dataclass
class Function:
    name: str
    #: Of a callee. Those of @main are the inputs that its results need.
    parameters: list[Node]
    results: list[Result]
    inline: bool = True

    def nodes(self):
        """What the results need, operands first."""
        order = dict.fromkeys(self.parameters)

        def visit(node):
            if node not in order:
                for operand in node.operands:
                    visit(operand)
                order[node] = None

        for result in self.results:
            visit(result.node)
            if result.state:
                visit(result.state)
        return list(order)


@dataclass
class Program:
    meshes: str
    main: Function

    def functions(self):
        found = {}

        def visit(function):
            for node in function.nodes():
                if node.callee and node.callee.name not in found:
                    visit(node.callee)
            found[function.name] = function

        visit(self.main)
        return list(found.values())

    def __str__(self):
        return self.meshes + "".join(map(write_function, self.functions()))


def write_op(node, names):
    types = [operand.own_type() for operand in node.operands]
    functional = node.op.startswith(("mf.concat", "mf.random_bits", "mf.call"))
    if len(types) == 1 and not functional:
        signature = f"{types[0]} to {node.own_type()}"
    else:
        signature = f"({', '.join(types)}) -> {node.own_type()}" if types else node.own_type()
    return f"{node.op.format(*(names[operand] for operand in node.operands))} : {signature}"


def write_input(node, name, function):
    """The argument, and the lines that make a float of it."""
    attributes = ["mf.weight"] if node.weight else []
    attributes += [f"mf.alias = {n}" for n, r in enumerate(function.results) if r.state is node]
    suffix = f" {{{', '.join(attributes)}}}" if attributes else ""
    if function.name != "main" or node.dtype not in EXACT:
        return f"{name}: {node.own_type()}{suffix}", []
    given, plain = node.type(node.sharding, "i32"), node.type(dtype="i32")
    return f"{name}_in: {given}{suffix}", [
        f"{name}_n = mf.constant dense<{INPUT_BOUND + 1}> : {plain}",
        f"{name}_small = mf.rem {name}_in, {name}_n : ({given}, {plain}) -> {plain}",
        f"{name} = mf.cast {name}_small : {plain} to {node.own_type()}",
    ]


def write_function(function):
    names = {node: f"%v{number}" for number, node in enumerate(function.nodes())}
    arguments, lines, returned, types = [], [], [], []
    for node, name in names.items():
        if node.op:
            lines.append(f"{name} = {write_op(node, names)}")
        else:
            argument, conversion = write_input(node, name, function)
            arguments.append(argument)
            lines += conversion
    for number, result in enumerate(function.results):
        node = result.node
        types.append(node.type(result.state.sharding if result.state else result.sharding))
        returned.append(f"%r{number}")
        lines.append(f"%r{number} = mf.reshard {names[node]} : {node.own_type()} to {types[-1]}")
    lines.append(f"return {', '.join(returned)} : {', '.join(types)}")
    attributes = "" if function.inline else " attributes {no_inline}"
    header = f"func.func @{function.name}({', '.join(arguments)}) -> ({', '.join(types)})"
    return header + attributes + " {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
