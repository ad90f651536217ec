"""A GPT that is known only by its sizes."""

from __future__ import annotations

import dataclasses
from typing import Literal

from ..checks import check_integer
from ..native import core
from .arguments import MOST
from .plans import Plan


@dataclasses.dataclass(frozen=True)
class Gpt:
    """A model for `simulate`, `search` and `mf.compile`. `batch` counts all sequences of a step.

    "train" is a step of AdamW. "infer" gives the logits after each sequence, and "decode" those
    after one more token, with a cache of `sequence` keys and values.
    """

    layers: int
    hidden: int
    heads: int
    sequence: int = 2048
    vocabulary: int = 50257
    batch: int = 1
    type: str = "bf16"
    program: Literal["train", "infer", "decode"] = "train"

    def __post_init__(self) -> None:
        self._native()

    @property
    def description(self) -> str:
        return f"GPT with {self._sizes(', ')}"

    def text(self) -> str:
        """The program as IR, without meshes or shardings."""
        return self._native().build()

    def plan(
        self,
        *,
        tensor: int = 1,
        data: int = 1,
        pipeline: int = 1,
        microbatch: int = 1,
        recompute_layers: bool = False,
    ) -> Plan:
        """The usual plan by hand, under 1F1B. One replica takes `microbatch` sequences at once."""
        counts = {"tensor": tensor, "data": data, "pipeline": pipeline, "microbatch": microbatch}
        tensor, data, pipeline, microbatch = (check_integer(*x, 1, MOST) for x in counts.items())
        split = tensor, data, pipeline, microbatch, bool(recompute_layers)
        return Plan._wrap(self._native().plan(*split))

    def _sizes(self, separator: str) -> str:
        return separator.join(f"{name}={value}" for name, value in vars(self).items())

    def _native(self) -> core.GptSizes:
        return core.GptSizes.parse(self._sizes(","))
