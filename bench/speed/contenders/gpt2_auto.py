"""A prompt through the GPT-2 of transformers, without a cache, sharded by search or by hand."""

import functools
import time
from typing import Any

import torch

import meshfuse as mf
import meshfuse.torch
from workloads.definition import Array

from ..cases import Gpt2Case
from ..worker import Entry, anonymous_bytes
from . import gpt2_ours, ours


def device_bytes(compiled: mf.torch.Compiled) -> int:
    return max(int(device["peak_bytes"]) for device in compiled.report["devices"])


def last_logits(logits: mf.Array) -> list[Array]:
    return [replica[:, -1] for replica in ours.replicas(logits)]


def enter(case: Gpt2Case, *attempts: dict[str, Any]) -> Entry:
    """Takes the first of `attempts` that is within the limit."""
    baseline, traced = anonymous_bytes(), mf.torch.trace(gpt2_ours.make_module(case))
    inputs = {"input_ids": torch.tensor(case.ids()[0]), "logits_to_keep": 1}
    traced.graph(traced.describe((), inputs))
    for options in attempts:
        start = time.perf_counter()
        compiled = mf.torch.compile(traced, inputs, checkpoint=case.folder, **options)
        if device_bytes(compiled) <= case.memory_limit:
            break
    else:
        raise RuntimeError(f"it needs {device_bytes(compiled)} bytes, over {case.memory_limit}")
    figures = {
        "plan": compiled.plan and compiled.plan.describe(),
        "planning_seconds": time.perf_counter() - start,
        "device_bytes": device_bytes(compiled),
        "limit_bytes": case.memory_limit,
    }
    call = functools.partial(compiled, **inputs)
    return Entry(lambda: call().logits.wait(), last_logits, baseline, figures)


def searched(case: Gpt2Case) -> Entry:
    mesh = mf.Mesh({"devices": case.devices})
    mf.plan.local_cluster(mesh)  # It is measured once, which is no part of a search's time.
    return enter(case, {"mesh": mesh, "strategy": "auto", "memory_limit": case.memory_limit})


def by_hand(case: Gpt2Case) -> Entry:
    options = {"param_shardings": gpt2_ours.shard_by_hand(case)}
    return enter(case, options, options | {"no_packed_weights": True})
