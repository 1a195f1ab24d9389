"""How long any module takes for the batches of a loader, on any device."""

import itertools
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from molstride.errors import MolstrideError

if TYPE_CHECKING:
    import torch

_PERCENTILES = (50, 90, 95, 99)


def measure_inference_latency(
    model: "torch.nn.Module",
    loader: Iterable[Any],
    device: "torch.device | str",
    *,
    warmup_batches: int = 10,
    timed_batches: int = 50,
) -> dict[str, Any]:
    """The forward pass in wall-clock time: `ms_per_batch` (the mean), `batches`, and `p50_ms`,
    `p90_ms`, `p95_ms` and `p99_ms`. A short loader is cycled. With no timed batch, all are zero.
    """
    import torch

    if min(warmup_batches, timed_batches) < 0:
        raise MolstrideError("warmup_batches and timed_batches cannot be negative. Give 0 or more.")
    device = torch.device(device)

    def clock() -> float:
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return time.perf_counter()

    modes = [(module, module.training) for module in model.modules()]
    batches = itertools.islice(itertools.cycle(loader), warmup_batches + timed_batches)
    try:
        model.eval()
        with torch.no_grad():
            times = [_ms(clock, model, batch.to(device)) for batch in batches]
    finally:
        for module, training in modes:
            module.training = training
    timed = times[warmup_batches:]
    percentiles = np.percentile(timed or [0.0], _PERCENTILES).tolist()
    return {"ms_per_batch": float(np.mean(timed or [0.0])), "batches": len(timed)} | {
        f"p{percent}_ms": ms for percent, ms in zip(_PERCENTILES, percentiles, strict=True)
    }


def _ms(clock: Callable[[], float], function: Callable[..., Any], *arguments: Any) -> float:
    started = clock()
    function(*arguments)
    return 1000 * (clock() - started)
