"""Exports a function or a module for each kind of call, as a graph of named tensors."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import operator
import os
import threading
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils import _pytree as pytree

from ..errors import ArgumentError, CompileError, Error
from . import aten, huggingface
from .calls import Call, Signature, Structure
from .convert import numpy_dtype, overlap, torch_dtype
from .names import Slot, find_owner, find_slots, group_tied, identity, named_tensors

# An export changes state that the whole of PyTorch shares.
_EXPORTING = threading.RLock()
_REQUIRES_GRAD = operator.attrgetter("requires_grad")
_TRAINING = operator.attrgetter("training")


class Input(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype


class Training(NamedTuple):
    """Asks for the graph of the loss alone, with the stops of its gradients."""

    compute_dtype: torch.dtype | None = None
    """The type of an `autocast` around the whole call."""


@dataclasses.dataclass(frozen=True)
class Graph:
    """An exported program without mutation, and what its placeholders and results stand for.

    A tensor is known by its position among `inputs`, or by its first name in the module.
    """

    exported: ExportedProgram
    inputs: list[Input]
    output: Structure
    sources: list[int | str | torch.Tensor | None]
    """For each placeholder: a tensor, a constant, or None if nothing reads it."""
    targets: list[int | str | None]
    """For each result: the tensor whose new value it is, or None for an output."""
    trainable: frozenset[str] = frozenset()
    """In training, the tensors that PyTorch would give a gradient."""

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(x for x in self.sources + self.targets if isinstance(x, str)))

    @functools.cached_property
    def readers(self) -> dict[int | str, list[torch.fx.Node]]:
        """The nodes that read each tensor and matter to a result."""
        needed = set(aten.needed_nodes(self.exported.graph))
        placeholders = self.exported.graph.find_nodes(op="placeholder")
        found: dict[int | str, list[torch.fx.Node]] = {}
        for placeholder, source in zip(placeholders, self.sources, strict=True):
            if isinstance(source, int | str):
                found.setdefault(source, []).extend(filter(needed.__contains__, placeholder.users))
        return found

    @property
    def writes(self) -> list[str]:
        return [target for target in self.targets if isinstance(target, str)]

    @property
    def mutated_inputs(self) -> list[int]:
        return [target for target in self.targets if isinstance(target, int)]


class _Recording:
    """Runs one kind of call from tensors to tensors, so that export sees no other types."""

    output: Structure

    def __init__(self, traced: Traced, call: Call) -> None:
        self._traced, self._call = traced, call
        self.assigned_attributes: list[str] = []
        self.trainable: set[str] = set()

    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self._traced.function(*args, **kwargs)

    def __call__(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        args, kwargs = self._call.with_tensors(tensors)
        slots = list(find_slots(self._traced.owner))
        try:
            leaves, spec = pytree.tree_flatten(self._run(args, kwargs))
        finally:
            assigned = [(slot, new) for slot in slots if (new := slot.restore()) is not slot.value]
        self.output = Structure(spec, leaves)
        outputs = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        self.assigned_attributes = [slot.name for slot, _ in assigned if slot.is_plain]
        # Export sees `buffer.add_(1)`, but would drop `buffer = buffer + 1`.
        updates = [(slot, _check_update(slot, new)) for slot, new in assigned if not slot.is_plain]
        outputs = [output.clone() if updates else output for output in outputs]
        for slot, new in updates:
            slot.value.copy_(new)
        return tuple(outputs)


class _Numbers:
    """The Python numbers and flags that are attributes of modules: constants in a graph."""

    def __init__(self, owner: torch.nn.Module) -> None:
        self._names: list[str] = []
        self._tables: list[dict[str, Any]] = []
        self._keys: list[str] = []
        for prefix, module in owner.named_modules():
            for key, value in vars(module).items():
                if isinstance(value, int | float):
                    self._names.append(f"{prefix}.{key}" if prefix else key)
                    self._tables.append(vars(module))
                    self._keys.append(key)

    def read(self) -> list[Any]:
        return list(map(dict.get, self._tables, self._keys))

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Refuses a counter, which would stand still. Libraries set flags once, and may."""
        before = self.read()
        yield
        for name, old, new in zip(self._names, before, self.read(), strict=True):
            if not isinstance(old, bool) and old is not new and old != new:
                raise CompileError(f"a call changes '{name}', so it must be registered as a buffer")


class _LossRecording(_Recording):
    """Runs a call with gradients enabled, and keeps only its loss."""

    def __init__(self, traced: Traced, call: Call, autocast: AbstractContextManager[Any]) -> None:
        super().__init__(traced, call)
        self._autocast = autocast

    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> torch.Tensor:
        tensors, stops = named_tensors(self._traced.owner), aten.GradientStops()
        with self._autocast, stops, _Numbers(self._traced.owner).unchanged():
            loss = _find_loss(super()._run(args, kwargs))
        stops.check()
        leaves = {id(leaf) for leaf in aten.find_leaves(loss)}
        self.trainable = {name for name, tensor in tensors.items() if id(tensor) in leaves}
        return loss


def _find_loss(output: Any) -> torch.Tensor:
    if isinstance(output, Mapping) and "loss" in output:
        output = output["loss"]
    loss = next((x for x in pytree.tree_leaves(output) if isinstance(x, torch.Tensor)), None)
    if loss is None or loss.numel() != 1 or not loss.is_floating_point():
        got = "no tensor" if loss is None else f"{loss.dtype} of the shape {tuple(loss.shape)}"
        raise ArgumentError(
            "to be trained, a module must return its loss as one float: alone, first, or under "
            f"the key 'loss'. It returns {got}"
        )
    return loss


class _Root(torch.nn.Module):
    def __init__(self, owner: torch.nn.Module, run: Callable[..., Any]) -> None:
        super().__init__()
        self.owner, self.run = owner, run

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.run(*tensors)


def _check_update(slot: Slot, new: Any) -> torch.Tensor:
    """A copy of the tensor that was assigned to a buffer or parameter."""
    old = slot.value
    if old is None or new is None or (new.shape, new.dtype) != (old.shape, old.dtype):
        raise CompileError(f"a call changes the shape or the type of '{slot.name}'")
    return new.clone()


def _describe_failure(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = (torch.__path__[0], os.path.dirname(__file__), "<")
    places = [f", at {x.filename}:{x.lineno}" for x in frames if not x.filename.startswith(own)]
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    return f"PyTorch cannot export this call{''.join(places[-1:])}: {reason}"


class Traced:
    """A function or a module with its exported graphs, which `compile` can use many times."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ArgumentError(f"expected a function or a module, not a {type(function).__name__}")
        self.function = function
        self.owner = find_owner(function)
        is_module = isinstance(function, torch.nn.Module)
        self._signature = Signature(self.owner.forward if is_module else function)
        self._defaults = huggingface.default_arguments(function, self._signature.order)
        self._graphs: dict[Hashable, Graph] = {}

    def describe(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        return Call(self._signature, args, kwargs, self._defaults)

    def key(self, call: Call) -> Hashable:
        """Equal for calls that have the same graph. Every call computes it."""
        return call.key, *map(_TRAINING, self._modules)

    def training_key(self, call: Call) -> Hashable:
        """Equal for calls whose losses have the same graph. Every step computes it."""
        numbers, parameters = self._parts
        return call.key, *numbers.read(), *map(_REQUIRES_GRAD, parameters)

    @functools.cached_property
    def _modules(self) -> list[torch.nn.Module]:
        return list(self.owner.modules())

    @functools.cached_property
    def _parts(self) -> tuple[_Numbers, list[torch.Tensor]]:
        return _Numbers(self.owner), list(named_tensors(self.owner).values())

    def graph(self, call: Call, training: Training | None = None) -> Graph:
        key = (self.training_key(call), training) if training else self.key(call)
        if training:
            aten.refuse_hooks(self.owner)
        if key not in self._graphs:
            with _EXPORTING:
                self._graphs[key] = self._export(call, training)
        return self._graphs[key]

    def _export(self, call: Call, training: Training | None) -> Graph:
        inputs = [
            Input(name, tuple(tensor.shape), torch_dtype(tensor))
            for name, tensor in zip(call.tensor_names(), call.tensors, strict=True)
        ]
        for name, _, dtype in inputs:
            numpy_dtype(dtype, f"the input '{name}'")
        tensors = named_tensors(self.owner)
        device = next((x.device for x in tensors.values() if not x.is_meta), torch.device("cpu"))
        # Stand-ins without memory, on a real device: code may not expect to run on "meta".
        with FakeTensorMode(allow_non_fake_inputs=True):
            examples = tuple(torch.empty(x.shape, dtype=x.dtype, device=device) for x in inputs)
            stand_ins = _make_stand_ins(self.owner, device)
        if training is None:
            recording = _Recording(self, call)
        else:
            recording = _LossRecording(self, call, _autocast(device, training.compute_dtype))
        module = _Root(self.owner, recording)
        try:
            with _reparametrize_module(self.owner, stand_ins), torch.no_grad():
                with aten.recording_lines(), torch.set_grad_enabled(training is not None):
                    exported = torch.export.export(module, examples, strict=False)
                exported = aten.decompose(exported)
        except Error:
            raise
        except Exception as error:
            raise CompileError(_describe_failure(error)) from error
        graph = _interpret(exported, inputs, recording.output, tensors)
        groups = (names for names, _ in group_tied(tensors))
        trainable = (names[0] for names in groups if not recording.trainable.isdisjoint(names))
        graph = dataclasses.replace(graph, trainable=frozenset(trainable))
        _check_changes(graph, recording.assigned_attributes, tensors)
        return graph


def _autocast(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[Any]:
    if dtype is None:
        return contextlib.nullcontext()
    context: AbstractContextManager[Any] = torch.autocast(device.type, dtype, cache_enabled=False)
    return context


def _check_changes(
    graph: Graph, assigned: Sequence[str], tensors: Mapping[str, torch.Tensor]
) -> None:
    """Refuses changes that a later call would see in PyTorch, but not on the devices."""
    reads = graph.reads
    for name in set(assigned).intersection(reads):
        raise CompileError(f"a call changes '{name}', so it must be registered as a buffer")
    sharers = collections.defaultdict(list)
    for name in reads:
        sharers[tensors[name].untyped_storage()._cdata].append(name)
    changers = dict.fromkeys(graph.trainable, "training") | dict.fromkeys(graph.writes, "a call")
    for names in sharers.values():
        for name, other in itertools.permutations(names, 2):
            if name in changers and overlap(tensors[name], tensors[other]):
                raise CompileError(
                    f"{changers[name]} changes '{name}', which shares memory with '{other}'"
                )


def _make_stand_ins(owner: torch.nn.Module, device: torch.device) -> dict[str, torch.Tensor]:
    """A new tensor for each that is on the meta device, strided, or tied only by its memory."""
    slots = [slot for slot in find_slots(owner) if slot.value is not None]
    tensors = {slot.name: slot.value for slot in slots if not slot.is_plain or slot.value.is_meta}
    stand_ins = {}
    for names, tensor in group_tied(tensors):
        is_one = all(tensors[name] is tensor for name in names)
        if tensor.is_meta or not is_one or not tensor.is_contiguous():
            new = torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
            if isinstance(tensor, torch.nn.Parameter):
                new = torch.nn.Parameter(new, requires_grad=tensor.requires_grad)
            stand_ins.update(dict.fromkeys(names, new))
    return stand_ins


def _interpret(
    exported: ExportedProgram,
    inputs: list[Input],
    output: Structure,
    tensors: Mapping[str, torch.Tensor],
) -> Graph:
    signature = exported.graph_signature
    groups = group_tied(tensors)
    known: dict[Hashable, int | str] = {identity(tensor): names[0] for names, tensor in groups}
    known |= {f"owner.{name}": names[0] for names, _ in groups for name in names}
    known |= {name: position for position, name in enumerate(signature.user_inputs)}

    sources: list[int | str | torch.Tensor | None] = []
    placeholders = exported.graph.find_nodes(op="placeholder")
    for spec, node in zip(signature.input_specs, placeholders, strict=True):
        if not node.users:
            sources.append(None)
        elif spec.kind == InputKind.USER_INPUT:
            sources.append(known[spec.arg.name])
        elif spec.target in known:
            sources.append(known[spec.target])
        elif isinstance(constant := exported.constants.get(str(spec.target)), torch.Tensor):
            sources.append(known.get(identity(constant), constant))
        else:
            raise CompileError(f"the exported graph needs '{spec.target}', which is not a tensor")
    targets = [
        None if spec.kind == OutputKind.USER_OUTPUT else known[spec.target]
        for spec in signature.output_specs
    ]
    if not targets:
        raise CompileError("the function gives no tensor and changes none")
    return Graph(exported, inputs, output, sources, targets)
