"""What a trainer knows besides its tensors, and keeps in a checkpoint's metadata."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ...checks import check_amount
from ...errors import ArgumentError


@dataclasses.dataclass(kw_only=True)
class History:
    """Its fields are the keys of stored checkpoints, so their names must stay."""

    optimizer: str
    lr: float
    steps: int = 0
    seed: int
    calls: int = 0
    """The count of forward passes, each of which draws other random numbers."""
    has_gradients: bool = False
    has_unapplied: bool = False
    """Whether some gradients were accumulated after the last `apply`."""

    def to_metadata(self) -> dict[str, Any]:
        return {"trainer": dataclasses.asdict(self)}

    @staticmethod
    def from_metadata(metadata: Mapping[str, Any]) -> History | None:
        """None unless `to_metadata` gave it."""
        try:
            saved = metadata["trainer"]
            return History(
                optimizer=saved["optimizer"],
                lr=check_amount("lr", saved["lr"]),
                steps=int(saved["steps"]),
                seed=int(saved["seed"]),
                calls=int(saved["calls"]),
                has_gradients=bool(saved["has_gradients"]),
                has_unapplied=bool(saved["has_unapplied"]),
            )
        except (KeyError, TypeError, ValueError, OverflowError, ArgumentError):
            return None
