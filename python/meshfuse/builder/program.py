"""A program under construction: its arguments, constants, functions and results."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

import numpy as np
import numpy.typing as npt

from ..checks import check_integer
from ..errors import ArgumentError
from ..layout import to_shape
from ..mesh import Mesh, Sharding, ir_string
from ..optimizers import Optimizer
from . import ops
from .checks import check_dtype, check_shape, check_sharding, common_dtype, to_dim
from .dtypes import FLOATS, NUMBERS, DType, DTypeLike, Scalar, encode, literal
from .graph import Function, Location, Op, Port
from .printer import Printer
from .settings import Settings, TrainingProgram, pipeline_settings, training_settings
from .value import Value

TensorType: TypeAlias = (
    tuple[Sequence[int], DTypeLike] | tuple[Sequence[int], DTypeLike, Sharding | None]
)
"""A shape, an element type and perhaps a sharding."""

_Parameters = ParamSpec("_Parameters")
_Results = TypeVar("_Results", bound=Value | tuple[Value, ...])


def _static_key(argument: object) -> tuple[object, ...]:
    """Tells apart arguments that are equal but trace differently: 1 and 1.0, or 0.0 and -0.0."""
    if isinstance(argument, tuple):
        return type(argument), *map(_static_key, argument)
    if not isinstance(argument, Hashable):
        kind = type(argument).__name__
        raise ArgumentError(f"a function takes Values and hashable arguments, but not {kind}")
    if isinstance(argument, float | np.floating):
        return type(argument), float(argument).hex()
    return type(argument), argument


class Builder:
    """Records a program, and gives it as IR text. Every op is checked when it is made.

    What no sharding reaches is replicated on `mesh`, or else on the first mesh that is used.
    """

    def __init__(self, mesh: Mesh | None = None) -> None:
        self._meshes = [] if mesh is None else [mesh]
        self._location: Location | None = None
        self._main = self._current = Function("main", Location.of_caller())
        self._functions: list[Function] = []
        self._tracing: list[Callable[..., Any]] = []
        self._settings: dict[str, Settings] = {}
        self._stage_count = 0
        self._stage: int | None = None
        self._has_trainable = False

    @property
    def has_trainable(self) -> bool:
        """Whether the program will be differentiated, so that ops must mind their gradients."""
        return self._has_trainable

    def argument(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike = DType.F32,
        sharding: Sharding | None = None,
        *,
        batch: int | None = None,
    ) -> Value:
        """An input, given at each run. Without a sharding, the compiler chooses one.

        Micro-batches split its dimension `batch`.
        """
        batch = None if batch is None else to_dim(f"argument '{name}'", batch, len(shape))
        return self._add_argument(name, (shape, dtype, sharding), batch=batch).value

    def weight(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike = DType.F32,
        sharding: Sharding | None = None,
        *,
        any_layout: bool = False,
        trainable: bool = False,
        no_decay: bool = False,
    ) -> Value:
        """An argument that is bound once. Work that depends only on weights is done then.

        With `any_layout`, the compiler chooses its units, and may store it in parts. Result 0
        is differentiated with respect to a `trainable` one, which `no_decay` spares weight decay.
        """
        if trainable:
            check_dtype(f"the trainable weight '{name}'", DType.of(dtype), FLOATS)
        elif no_decay:
            raise ArgumentError(f"the weight '{name}' has no_decay, but is not trainable")
        kind = {"any_layout": any_layout, "trainable": trainable, "no_decay": no_decay}
        port = self._add_argument(name, (shape, dtype, sharding), is_weight=True, **kind)
        self._has_trainable |= trainable
        return port.value

    def state(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike = DType.F32,
        sharding: Sharding | None = None,
        *,
        any_layout: bool = False,
    ) -> Value:
        """An argument that lives from one run to the next. It needs an `update`.

        With `any_layout`, the compiler chooses its units.
        """
        tensor = (shape, dtype, sharding)
        return self._add_argument(name, tensor, is_state=True, any_layout=any_layout).value

    def result(
        self, value: Value, sharding: Sharding | None = None, name: str | None = None
    ) -> int:
        """Makes `value` the program's next result, and returns that result's number."""
        self._check_in_main("result")
        self._check_in_scope("result", [value])
        if sharding is not None:
            value = ops.constrain(value, sharding)
        self._main.results.append(Port(value, self._here(), name))
        return len(self._main.results) - 1

    def update(self, state: Value, value: Value) -> int:
        """Makes `value` the next result, in the memory of `state`, and returns its number."""
        port = next((port for port in self._main.arguments if port.value is state), None)
        if port is None or not port.is_state:
            raise ArgumentError("update: the first value must come from this Builder's state()")
        if port in self._main.aliases:
            raise ArgumentError(f"update: the state '{port.name}' has an update already")
        check_shape("update", f"the new value of '{port.name}'", value, state.shape)
        common_dtype("update", [state, value])
        # A result without a sharding takes the state's, whatever the compiler makes of that.
        if value.sharding is not None:
            value = self.emit("reshard", "{0}", [value], value.shape, value.dtype)
        self._main.aliases[port] = self.result(value)
        return self._main.aliases[port]

    def full(self, shape: Sequence[int], number: Scalar, dtype: DTypeLike = DType.F32) -> Value:
        """A tensor of one repeated number."""
        text = literal(number, DType.of(dtype))
        return self.emit("constant", "dense<{text}>", [], shape, dtype, text=text, number=number)

    def constant(self, values: npt.ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A tensor that is stored in the program. `dtype` converts it as NumPy's `astype` does."""
        array = np.asarray(values)
        dtype = DType.of(array.dtype if dtype is None else dtype)
        data = encode(array, dtype)
        if data.count(0) == len(data):
            return self.full(array.shape, 0, dtype)
        if dtype == DType.I1:
            return ops.cast(self.constant(array.astype(bool), DType.I8), dtype)
        return self.emit("constant", 'dense<"0x{text}">', [], array.shape, dtype, text=data.hex())

    def iota(self, shape: Sequence[int], dim: int = 0, dtype: DTypeLike = DType.I32) -> Value:
        """Each element's index along `dim`."""
        check_dtype("iota", DType.of(dtype), NUMBERS)
        return self.emit("iota", "dim {dim}", [], shape, dtype, dim=to_dim("iota", dim, len(shape)))

    def custom_call(
        self,
        kernel: str,
        inputs: Sequence[Value],
        results: Sequence[TensorType],
        *,
        factors: str | None = None,
        config: str | None = None,
    ) -> tuple[Value, ...]:
        """Runs a kernel that the host registers. `factors`, as "b*->b*", says how it may split."""
        if not results:
            raise ArgumentError("custom_call: needs at least one result")
        ranks = [[x.ndim for x in inputs], [len(result[0]) for result in results]]
        if factors is not None and ranks != [
            [len(term) for term in side.split(",")] if side or expected else []
            for side, expected in zip(factors.partition("->")[::2], ranks, strict=True)
        ]:
            raise ArgumentError(f"custom_call: '{factors}' must have terms of the ranks {ranks}")
        given = {"factors": factors, "config": config}
        options = "".join(
            f" {key} {ir_string(text)}" for key, text in given.items() if text is not None
        )
        attributes = {"kernel": ir_string(kernel), "options": options}
        return self._add_op("custom_call", "{kernel}({all}){options}", inputs, results, attributes)

    def function(
        self, body: Callable[_Parameters, _Results], *, no_inline: bool = False
    ) -> Callable[_Parameters, _Results]:
        """Makes `body` a function of the program, which compiles once however often it is called.

        `body` runs once for each distinct call: of the shapes and types of its Values, and of its
        other arguments, which must be hashable. It returns a Value or a tuple of them.
        """
        traced: dict[object, tuple[Function, bool]] = {}

        @functools.wraps(body)
        def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Results:
            given = [*args, *kwargs.values()]
            key = (
                *kwargs,
                *((x.shape, x.dtype) if isinstance(x, Value) else _static_key(x) for x in given),
            )
            if key not in traced:
                traced[key] = self._trace(body, args, kwargs, no_inline)
            function, is_single = traced[key]
            results = self._add_op(
                "call",
                "@{callee}({all})",
                [x for x in given if isinstance(x, Value)],
                [(port.value.shape, port.value.dtype) for port in function.results],
                {"callee": ir_string(function.name)},
            )
            return cast(_Results, results[0] if is_single else results)

        return call

    @contextlib.contextmanager
    def at(self, file: str, line: int, column: int = 0) -> Iterator[None]:
        """Gives what is made inside this location, in place of the calling Python line."""
        outer, self._location = self._location, Location(file, line, column)
        try:
            yield
        finally:
            self._location = outer

    def train(
        self,
        optimizer: Optimizer,
        program: TrainingProgram = "step",
        *,
        clip_norm: float | None = None,
        zero: int = 0,
        data_axis: str = "dp",
    ) -> None:
        """Makes the program update its trainable weights, where it would give their gradients."""
        settings = training_settings(optimizer, program, clip_norm, zero, data_axis)
        self._settings["mf.training"] = settings

    def pipeline(
        self,
        stages: Sequence[Mesh] = (),
        microbatches: int = 1,
        schedule: object = "1f1b",
        recompute: bool | Sequence[int] = False,
    ) -> None:
        """Runs the program in micro-batches, on a mesh for each stage.

        `schedule` is a name, a schedule's text, or a `Schedule`. The stages in `recompute`, or all
        for True, repeat their forward pass where the others keep its values.
        """
        self._settings["mf.pipeline"] = pipeline_settings(stages, microbatches, schedule, recompute)
        self._stage_count = len(stages)

    @contextlib.contextmanager
    def stage(self, number: int) -> Iterator[None]:
        """Puts the ops made inside into this stage of `pipeline`. Others are placed by dataflow."""
        self._check_in_main("stage")
        if not self._stage_count:
            raise ArgumentError("stage: call pipeline() with the stages' meshes first")
        outer, self._stage = self._stage, check_integer("a stage", number, 0, self._stage_count - 1)
        try:
            yield
        finally:
            self._stage = outer

    def text(self) -> str:
        """The program as IR. Ops that no result needs are left out."""
        if not self._main.results:
            raise ArgumentError("the program has no result: call result()")
        for port in self._main.arguments:
            if port.is_state and port not in self._main.aliases:
                raise ArgumentError(f"the state '{port.name}' has no new value: call update()")
        return Printer(self._meshes).module([*self._functions, self._main], self._settings)

    def emit(
        self,
        name: str,
        syntax: str,
        operands: Sequence[Value],
        shape: Sequence[int],
        dtype: DTypeLike,
        sharding: Sharding | None = None,
        **attributes: Any,
    ) -> Value:
        """Adds an `Op` with one result, without checking its rules. `ops` is built on this."""
        return self._add_op(name, syntax, operands, [(shape, dtype, sharding)], attributes)[0]

    def _add_op(
        self,
        name: str,
        syntax: str,
        operands: Sequence[Value],
        results: Sequence[TensorType],
        attributes: dict[str, Any],
    ) -> tuple[Value, ...]:
        self._check_in_scope(name, operands)
        # A constant belongs wherever it is used, and a function's ops to the stage of its call.
        stage = self._stage if name != "constant" and self._current is self._main else None
        op = Op(name, syntax, tuple(operands), attributes, self._here(), stage)
        op.results = tuple(self._new_value(name, result, op) for result in results)
        self._current.ops.append(op)
        return op.results

    def _add_argument(self, name: str, tensor: TensorType, **kind: Any) -> Port:
        self._check_in_main(f"argument '{name}'")
        if any(port.name == name for port in self._main.arguments):
            raise ArgumentError(f"two arguments are named '{name}'")
        port = Port(self._new_value(f"argument '{name}'", tensor), self._here(), name, **kind)
        self._main.arguments.append(port)
        return port

    def _new_value(self, what: str, tensor: TensorType, op: Op | None = None) -> Value:
        shape, sharding = to_shape(tensor[0]), tensor[2] if len(tensor) == 3 else None
        if sharding is not None:
            check_sharding(what, sharding, shape)
        return Value(self, self._current, op, shape, DType.of(tensor[1]), sharding)

    def _trace(
        self, body: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], no_inline: bool
    ) -> tuple[Function, bool]:
        """Records `body`, and says whether it returns a lone Value."""
        name = getattr(body, "__name__", "function")
        if body in self._tracing:
            raise ArgumentError(f"the function {name} calls itself")
        function = Function(name, self._here(), no_inline)

        def declare(x: Any) -> Any:
            if not isinstance(x, Value):
                return x
            function.arguments.append(Port(self._new_value(name, (x.shape, x.dtype)), self._here()))
            return function.arguments[-1].value

        outer, self._current = self._current, function
        self._tracing.append(body)
        try:
            returned = body(
                *[declare(x) for x in args], **{key: declare(x) for key, x in kwargs.items()}
            )
            results = returned if isinstance(returned, tuple) else (returned,)
            if not results or not all(isinstance(x, Value) for x in results):
                raise ArgumentError(f"the function {name} must return a Value or a tuple of them")
            self._check_in_scope(name, results)
        finally:
            self._current = outer
            self._tracing.pop()
        function.results = [Port(x, function.location) for x in results]
        function.name = f"{name}.{len(self._functions)}"
        self._functions.append(function)
        return function, isinstance(returned, Value)

    def _here(self) -> Location:
        return self._location or Location.of_caller()

    def _check_in_main(self, what: str) -> None:
        if self._current is not self._main:
            raise ArgumentError(
                f"{what}: belongs to the program, and cannot be made inside a function"
            )

    def _check_in_scope(self, what: str, values: Sequence[Value]) -> None:
        for value in values:
            if not isinstance(value, Value):
                raise ArgumentError(f"{what}: takes Values, but not {type(value).__name__}")
            if value.builder is not self:
                raise ArgumentError(f"{what}: a value belongs to another Builder")
            if value.function is not self._current:
                raise ArgumentError(
                    f"{what}: a value of {value.function.name} is used in {self._current.name}; "
                    "pass it as an argument or a result"
                )
