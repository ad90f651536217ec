"""What Hugging Face's models need beyond other modules. Only such a model imports transformers."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from typing import Any

import torch


def find_models(module: torch.nn.Module) -> dict[str, Any]:
    """The Hugging Face models in `module`, outermost first, by name."""
    modeling = sys.modules.get("transformers.modeling_utils")
    kind = modeling.PreTrainedModel if modeling else ()
    return {name: part for name, part in module.named_modules() if isinstance(part, kind)}


def default_arguments(function: object, parameters: Iterable[str]) -> dict[str, Any]:
    """A cache that grows with each call has no static shape, so models run without one."""
    is_model = isinstance(function, torch.nn.Module) and "" in find_models(function)
    return {"use_cache": False} if is_model and "use_cache" in parameters else {}


def rename_keys(module: torch.nn.Module, keys: Iterable[str]) -> dict[str, str]:
    """A checkpoint's keys, by the names that `from_pretrained` would give them."""
    model = next(iter(find_models(module).values()), None)
    if model is None:
        return {key: key for key in keys}
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

    rules = get_model_conversion_mapping(model)
    renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
    renamed = {key: rename_source_key(key, renamings, converters) for key in keys}
    # A key that needs a converter holds other values than the tensor that it is named for.
    return {name: key for key, (name, converter) in renamed.items() if converter is None}


def _initialize(model: Any, part: torch.nn.Module, fill: int) -> dict[str, torch.Tensor]:
    """The unsaved buffers of a copy of `part`, as `model` initialises them over `fill`."""
    stand_in = copy.copy(part)
    unsaved = {
        name: torch.full_like(buffer, fill, device="cpu")
        for name, buffer in part.named_buffers(recurse=False)
        if name in part._non_persistent_buffers_set
    }
    stand_in._buffers = part._buffers | unsaved
    model._init_weights(stand_in)
    return {name: stand_in.get_buffer(name) for name in unsaved}


def compute_buffers(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Values for the buffers on the meta device that no checkpoint holds, as rotary frequencies."""
    computed = {}
    for prefix, model in find_models(module).items():
        for name, part in model.named_modules(prefix=prefix):
            tensors = [*part.parameters(), *part.buffers()] if part._buffers else []
            if not part._non_persistent_buffers_set or not all(x.is_meta for x in tensors):
                continue
            # What comes out differently twice is random, or was not initialised.
            first, second = _initialize(model, part, 0), _initialize(model, part, 1)
            for key, value in first.items():
                if not value.is_meta and torch.equal(value, second[key]):
                    computed[f"{name}.{key}".lstrip(".")] = value
    return computed
