"""From positions in the training rows to tensors on the device."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from molstride.batch import Arrays, Batch, graphs, make_batch
from molstride.prefixes import without_prefix
from molstride.ragged import offsets_of
from molstride.training.job import Examples

_SHARE_OF_FREE_MEMORY = 0.25
_ROWS_PER_COPY = 20_000
_STEPS_AHEAD = 2

Piece = tuple[Arrays, Tensor]
"""A batch and its label intervals."""


@dataclass(frozen=True)
class HostFeeder:
    """Slices each batch out of the mapped cache. For a GPU, a thread does so ahead, pinned."""

    examples: Examples
    ahead: bool = False
    pin: bool = False

    def pieces(self, picks: Iterable[np.ndarray]) -> Iterator[Piece]:
        if not self.ahead:
            yield from map(self._piece, picks)
            return
        with ThreadPoolExecutor(1) as thread:
            waiting: deque = deque()
            for picked in picks:
                waiting.append(thread.submit(self._piece, picked))
                if len(waiting) > _STEPS_AHEAD:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _piece(self, picked: np.ndarray) -> Piece:
        e = self.examples
        batch = make_batch(e.features, e.featuriser, e.rows[picked], e.extras[picked])
        intervals = torch.from_numpy(e.intervals[picked])
        if not self.pin:
            return batch, intervals
        pinned = {name: torch.from_numpy(a).pin_memory() for name, a in batch.present().items()}
        return replace(batch, **pinned), intervals.pin_memory()


class DeviceFeeder:
    """Holds all rows on the device. The host knows every size, so slicing waits for nothing."""

    def __init__(self, examples: Examples, device: torch.device) -> None:
        self.device = device
        self.atoms, self.edges = _graph_sizes(examples)
        self.first_atom, self.first_edge = offsets_of(self.atoms), offsets_of(self.edges)
        x, edges = [], []
        for start in range(0, len(examples.rows), _ROWS_PER_COPY):
            at = slice(start, start + _ROWS_PER_COPY)
            e = examples
            batch = make_batch(e.features, e.featuriser, e.rows[at], e.extras[at])
            # Features are flags and small counts, which half precision holds exactly.
            x.append(torch.from_numpy(batch.x).half().to(device))
            first = np.repeat(offsets_of(self.atoms[at])[:-1], self.edges[at])
            local = np.vstack([batch.edge_index - first, batch.edge_type])
            edges.append(torch.from_numpy(local).short().to(device))
        self.x, self.edge_table = torch.cat(x), torch.cat(edges, 1)
        self.extras = torch.from_numpy(examples.extras).float().to(device)
        self.intervals = torch.from_numpy(examples.intervals).to(device)

    def pieces(self, picks: Iterable[np.ndarray]) -> Iterator[Piece]:
        return map(self._piece, picks)

    def _piece(self, picked: np.ndarray) -> Piece:
        atoms, edges = self.atoms[picked], self.edges[picked]
        atom_starts, edge_starts = offsets_of(atoms), offsets_of(edges)
        atom_shift = self.first_atom[picked] - atom_starts[:-1]
        edge_shift = self.first_edge[picked] - edge_starts[:-1]
        plan = torch.from_numpy(
            np.stack([picked, atoms, edges, atom_starts[:-1], atom_shift, edge_shift])
        )
        if self.device.type == "cuda":
            plan = plan.pin_memory()
        rows, n_atoms, n_edges, starts, to_atom, to_edge = plan.to(self.device, non_blocking=True)

        def spread(counts: Tensor, shift: Tensor, total: int) -> tuple[Tensor, Tensor]:
            owner = torch.repeat_interleave(counts, output_size=total)
            return owner, shift[owner] + torch.arange(total, device=self.device)

        owner, atom_rows = spread(n_atoms, to_atom, int(atom_starts[-1]))
        edge_owner, edge_rows = spread(n_edges, to_edge, int(edge_starts[-1]))
        table = self.edge_table[:, edge_rows].long()
        edge_index = table[:2] + starts[edge_owner]
        batch = Batch(self.x[atom_rows].float(), edge_index, table[2], owner, self.extras[rows])
        return batch, self.intervals[rows]


def feeder_for(examples: Examples, device: torch.device) -> HostFeeder | DeviceFeeder:
    if device.type != "cuda":
        return HostFeeder(examples)
    one = make_batch(examples.features, examples.featuriser, examples.rows[:1], examples.extras[:1])
    if not isinstance(one, Batch):
        return HostFeeder(examples, ahead=True, pin=True)
    atoms, edges = _graph_sizes(examples)
    size = 2 * one.x.shape[1] * atoms.sum() + 6 * edges.sum() + examples.intervals.nbytes
    if size < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]:
        return DeviceFeeder(examples, device)
    return HostFeeder(examples, ahead=True, pin=True)


def _graph_sizes(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    return graphs.sizes(without_prefix(f"{examples.featuriser}.", examples.features), examples.rows)
