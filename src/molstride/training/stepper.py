"""One step of the optimiser on a global batch, whatever the ranks and the size of molecules."""

import inspect
import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from molstride.batch import cut
from molstride.errors import MolstrideError
from molstride.training.context import Context
from molstride.training.feeding import feeder_for
from molstride.training.job import Job
from molstride.training.ranks import Ranks


class Stepper:
    """Each rank takes a share of the batch, in pieces capped by atoms. Every piece's loss is
    divided by the whole batch's count of labels, so the gradient is that of the whole batch."""

    def __init__(self, job: Job, ctx: Context, ranks: Ranks) -> None:
        self.job, self.ctx, self.ranks = job, ctx, ranks
        self.loss = job.loss.to(ranks.device)
        self.feeder = feeder_for(job.train, ranks.device)
        self.labels = np.isfinite(job.train.intervals).any(2).sum(1)
        self.bfloat16 = job.config.precision == "bfloat16"
        self.waited = self._last_gradient = 0.0
        self.network: Any = ctx.model
        if ranks.size > 1:
            self.network = _distributed(ctx.model, ranks.device)
            for parameter in (p for p in ctx.model.parameters() if p.requires_grad):
                parameter.register_hook(self._note_gradient)
        if ranks.size > 2:
            self._rehearse()

    def _rehearse(self) -> None:
        """DistributedDataParallel lays the gradients out anew after its first pass, and so adds
        three or more ranks' in another order. A resumed run's first step would round otherwise."""
        model, was_training = self.ctx.model, self.ctx.model.training
        [(batch, _)] = self.feeder.pieces([np.arange(1)])
        model.eval()
        self.network(batch.to(self.ctx.device)).sum().backward()
        model.train(was_training).zero_grad()

    def _note_gradient(self, gradient: Tensor) -> None:
        self._last_gradient = time.monotonic()

    def steps(self, batches: Sequence[np.ndarray]) -> Iterator[Tensor]:
        """Takes a step for each `next`, and yields this rank's part of its loss."""
        # The feeder may run ahead of the steps, so each has its own pass over the cuts.
        to_feed, cuts = itertools.tee(map(self._cut, batches))
        pieces = self.feeder.pieces(itertools.chain.from_iterable(to_feed))
        for picked in batches:
            with self.ctx.profiler.step():
                loss = self._step(picked, cuts, pieces)
            yield loss

    def _cut(self, picked: np.ndarray) -> list[np.ndarray]:
        # A rank with no row of its own must still take part, so it runs one at no weight.
        mine, e = self.ranks.mine(picked), self.job.train
        pieces = cut(e.features, e.featuriser, e.rows[mine], self.job.config.max_atoms)
        return [mine[at] for at in pieces] or [picked[:1]]

    def _step(self, picked: np.ndarray, cuts: Iterator[list], pieces: Iterator) -> Tensor:
        ctx, ranks, phase = self.ctx, self.ranks, self.ctx.profiler.phase
        with phase("data"):
            self._seed_dropout()
            count = len(next(cuts))
            share = (ranks.rank < len(picked)) / max(int(self.labels[picked].sum()), 1)
        total = torch.zeros((), device=ctx.device)
        for number in range(count):
            with phase("data"):
                batch, intervals = next(pieces)
            with phase("h2d"):
                # Only CUDA's copies come from pinned memory, which is safe to leave in flight.
                later = ctx.device.type == "cuda"
                batch, intervals = (
                    batch.to(ctx.device, later),
                    intervals.to(ctx.device, non_blocking=later),
                )
            with self.network.no_sync() if ranks.size > 1 and number < count - 1 else nullcontext():
                with phase("forward"), self._precision():
                    output = self.network(batch).float()
                with phase("loss"):
                    _require_shape(output, intervals)
                    loss = self.loss.each(output, intervals)[0].sum() * share
                    total += loss.detach()
                with phase("backward"):
                    # DistributedDataParallel averages over ranks what has to be summed.
                    (loss * ranks.size if ranks.size > 1 else loss).backward()
        if ranks.size > 1:
            self.waited += time.monotonic() - self._last_gradient
        with phase("opt"):
            ctx.optimizer.step(ctx.step + 1, ctx.schedule.factor(ctx.step))
        return total

    def _precision(self) -> Any:
        return (
            torch.autocast(self.ctx.device.type, torch.bfloat16) if self.bfloat16 else nullcontext()
        )

    def _seed_dropout(self) -> None:
        entropy = [self.job.seed, self.ctx.step, self.ranks.rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.ctx.device.type != "cpu":
            torch.get_device_module(self.ctx.device).manual_seed(seed)


def _distributed(model: nn.Module, device: torch.device) -> nn.Module:
    wrapper = nn.parallel.DistributedDataParallel
    # Buffers that are not saved are constants, and need not be sent before each step.
    changing = bool(model.state_dict().keys() & dict(model.named_buffers()).keys())
    renamed = "forward_sync_buffers" in inspect.signature(wrapper).parameters
    buffers: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": changing}
    return wrapper(model, [device] if device.type == "cuda" else None, **buffers)


def _require_shape(output: Tensor, intervals: Tensor) -> None:
    if output.shape != intervals.shape[:2]:
        raise MolstrideError(
            f"The network gave shape {tuple(output.shape)}, "
            f"not (molecules, targets) = {tuple(intervals.shape[:2])}."
        )
