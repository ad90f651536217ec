"""A workload in the mf dialect. Only the signature has shardings."""

from dataclasses import dataclass

from .definition import EPSILON, Workload

Shape = tuple[int, ...]


def tensor_type(shape: Shape, dtype: str, encoding: str = "") -> str:
    return "tensor<" + "".join(f"{size}x" for size in shape) + f"{dtype}{encoding}>"


def sharded_type(shape: Shape, dtype: str, split: int | None) -> str:
    dims = ", ".join('{"tp"}' if dim == split else "{}" for dim in range(len(shape)))
    return tensor_type(shape, dtype, f", #mf.sharding<@mesh, [{dims}]>")


@dataclass(frozen=True)
class Value:
    builder: "Builder"
    name: str
    shape: Shape
    dtype: str
    type: str

    def __add__(self, other: "Value | float") -> "Value":
        return self.builder.binary("add", self, other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.builder.binary("sub", self, other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.builder.binary("mul", self, other)

    def __matmul__(self, matrix: "Value") -> "Value":
        rows = "bcdef"[: len(self.shape) - 1]
        shape = (*self.shape[:-1], matrix.shape[1])
        return self.builder.emit(f'einsum "{rows}k,kn->{rows}n"', [self, matrix], shape, self.dtype)


class Builder:
    """`Ops` that write a line for each op."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(
        self, op: str, operands: list[Value], shape: Shape, dtype: str, tail: str = ""
    ) -> Value:
        result = Value(self, f"%{len(self.lines)}", shape, dtype, tensor_type(shape, dtype))
        names = ", ".join(operand.name for operand in operands)
        types = ", ".join(operand.type for operand in operands)
        sources = {0: "", 1: f"{types} to "}.get(len(operands), f"({types}) -> ")
        self.lines.append(f"  {result.name} = mf.{op} {names}{tail} : {sources}{result.type}")
        return result

    def unary(self, op: str, x: Value) -> Value:
        return self.emit(op, [x], x.shape, x.dtype)

    def binary(self, op: str, x: Value, y: Value | float) -> Value:
        if not isinstance(y, Value):
            y = self.emit("constant", [], x.shape, x.dtype, f"dense<{y:.17e}>")
        elif y.shape != x.shape:
            y = self.broadcast(y, x.shape, first=len(x.shape) - len(y.shape))
        return self.emit(op, [x, y], x.shape, x.dtype)

    def broadcast(self, x: Value, shape: Shape, first: int = 0) -> Value:
        dims = list(range(first, first + len(x.shape)))
        return self.emit("broadcast", [x], shape, x.dtype, f" dims {dims}")

    def cast(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else self.emit("cast", [x], x.shape, dtype)

    def reduce_rows(self, kind: str, x: Value) -> Value:
        return self.emit(
            f"reduce {kind}", [x], x.shape[:-1], x.dtype, f" dims [{len(x.shape) - 1}]"
        )

    def mean_of_rows(self, x: Value) -> Value:
        return self.binary("div", self.reduce_rows("sum", x), x.shape[-1])

    def gelu(self, x: Value) -> Value:
        return self.unary("gelu_tanh", x)

    def layer_norm(self, x: Value, gain: Value) -> Value:
        wide = self.cast(x, "f32")
        centered = wide - self.broadcast(self.mean_of_rows(wide), x.shape)
        factor = self.unary("rsqrt", self.mean_of_rows(centered * centered) + EPSILON)
        normal = centered * self.broadcast(factor, x.shape)
        return self.cast(normal * self.cast(gain, "f32"), x.dtype)

    def attention(self, q: Value, k: Value, v: Value, heads: int) -> Value:
        shape = (*q.shape[:2], heads, q.shape[2] // heads)
        operands = [self.emit("reshape", [x], shape, x.dtype) for x in (q, k, v)]
        attended = self.emit("attention", operands, shape, q.dtype)
        return self.emit("reshape", [attended], q.shape, q.dtype)

    def log_sum_exp(self, x: Value) -> Value:
        wide = self.cast(x, "f32")
        largest = self.reduce_rows("max", wide)
        exponentials = self.unary("exp", wide - self.broadcast(largest, x.shape))
        return self.unary("log", self.reduce_rows("sum", exponentials)) + largest


def to_mlir(workload: Workload) -> str:
    """Arguments go by their names, and the result is "y"."""
    builder = Builder()
    values, parameters = [], []
    for argument in workload.arguments:
        kind = sharded_type(argument.shape, workload.dtype, argument.split)
        values.append(Value(builder, f"%{argument.name}", argument.shape, workload.dtype, kind))
        role = ", mf.weight" if argument.is_weight else ""
        parameters.append(f'    %{argument.name}: {kind} {{mf.name = "{argument.name}"{role}}}')
    y = workload.body(builder, *values)
    result = sharded_type(workload.result.shape, workload.result_dtype, workload.result.split)
    lines = [
        f'mf.mesh @mesh = <["tp"={workload.devices}]>',
        "func.func @main(",
        ",\n".join(parameters),
        f') -> ({result} {{mf.name = "y"}}) {{',
        *builder.lines,
        f"  %y = mf.reshard {y.name} : {y.type} to {result}",
        f"  return %y : {result}",
        "}",
    ]
    return "\n".join(lines) + "\n"
