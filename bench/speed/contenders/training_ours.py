"""`meshfuse.torch.Trainer`, with a device for each stage or each part of the batch."""

import dataclasses
from typing import Any

import torch

import meshfuse as mf
import meshfuse.torch
from workloads.small_gpt import Gpt

from ..cases import TrainingCase
from ..worker import Entry, anonymous_bytes
from . import training


def layout(case: TrainingCase, model: Gpt) -> dict[str, Any]:
    if not case.is_pipeline:
        return {"in_shardings": [mf.Mesh({"dp": case.devices}).shard("dp", None)] * 2}
    stages = [
        ([f"parts.{part}" for part in parts], mf.Mesh({"x": 1}, [device]))
        for device, parts in enumerate(model.cut(case.devices))
    ]
    schedule = "zb-h1" if case.splits_backward else "1f1b"
    return {"stages": stages, "microbatches": case.sizes["microbatches"], "schedule": schedule}


def make_trainer(case: TrainingCase) -> tuple[mf.torch.Trainer, list[tuple[torch.Tensor, ...]]]:
    """And its batches."""
    with torch.device("meta"):
        model = Gpt(case.sizes)
    batches = [tuple(map(torch.from_numpy, batch)) for batch in case.batches()]
    trainer = mf.torch.Trainer(
        model,
        batches[0],
        optimizer=mf.AdamW(**case.ADAMW),
        checkpoint=case.folder / "weights.safetensors",
        cache=False,
        **layout(case, model),
    )
    return trainer, batches


def prepare_predicted(case: TrainingCase) -> Entry:
    """As in `predicted`. A first trainer loads what PyTorch needs to trace, and is dropped."""
    text = make_trainer(case)[0]._kinds.first.source.builder.text()
    baseline = anonymous_bytes()
    trainer, batches = make_trainer(case)
    return training.enter(trainer.step, batches, baseline, {"program": text})


def prepare(case: TrainingCase) -> Entry:
    baseline = anonymous_bytes()
    trainer, batches = make_trainer(case)
    entry = training.enter(trainer.step, batches, baseline, {})
    profile = min((trainer.profile(*batch) for batch in batches), key=lambda p: p.step_seconds)
    entry.figures["stages"] = [dataclasses.asdict(stage) for stage in profile.stages]
    return entry
