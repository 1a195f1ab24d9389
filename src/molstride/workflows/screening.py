"""Predictions for a stream of records, chunk by chunk and on several processes."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from molstride.data.featurisers import featurise
from molstride.data.labels import extra_reader
from molstride.data.records import Record, Source, Structure
from molstride.data.structures import StructureError
from molstride.errors import MolstrideError
from molstride.io.parallel import chunked, ordered_map
from molstride.models.predictor import Predictor
from molstride.workflows.doubts import doubts
from molstride.workflows.explain import contributions
from molstride.workflows.shards import Shard

_CHUNK = 1000
# An explanation takes hundreds of predictions.
_CHUNK_EXPLAINED = 4
# Each worker spends seconds on imports, which only this many chunks pay back.
_FEWEST_CHUNKS_FOR_WORKERS = 12

Work = tuple[list[Structure], np.ndarray, list[str | None]]


@dataclass(frozen=True)
class Predicted:
    """`values` [records, `Request.numbers`] is NaN where the status is an error.

    atoms: for each record that was explained, by position, its [atoms, targets].
    """

    records: list[Record]
    values: np.ndarray
    statuses: list[str]
    atoms: dict[int, np.ndarray]


@dataclass(frozen=True)
class Request:
    """What is wanted of a model. Calling it does one chunk's work."""

    predictor: Predictor
    interval: float | None = None
    explain: bool = False

    def __post_init__(self) -> None:
        if self.interval is not None:
            self.predictor.quantiles(self.interval)

    @property
    def numbers(self) -> dict[str, tuple[int, int]]:
        """Each column of numbers, with its first and last index in `predict_with_bounds`."""
        return {
            f"{target.name}_{suffix}": (which, index)
            for index, target in enumerate(self.predictor.targets)
            for which, suffix in enumerate(("pred", "lo", "hi"))
            if not which or (self.interval and target.task == "regression")
        }

    def __call__(self, work: Work) -> tuple[np.ndarray, list[str], dict[int, np.ndarray]]:
        predictor, (structures, extras, problems) = self.predictor, work
        featurised = featurise(structures, predictor.featurisers)
        reasons = [problem or featurised.failures.get(row) for row, problem in enumerate(problems)]
        rows = np.flatnonzero([reason is None for reason in reasons])
        inputs = featurised.features, rows, extras[rows]
        values = np.full((len(structures), len(self.numbers)), np.nan)
        if self.interval:
            which, target = np.array(list(self.numbers.values())).T
            values[rows] = predictor.predict_with_bounds(*inputs, self.interval)[which, :, target].T
        else:
            values[rows] = predictor.predict(*inputs)
        failed = ~np.isfinite(values).all(axis=1)

        warnings = {int(rows[at]): why for at, why in doubts(predictor, *inputs).items()}
        atoms = {}
        for row in np.flatnonzero(~failed).tolist() if self.explain else ():
            try:
                atoms[row] = contributions(predictor, structures[row], extras[row])
            except StructureError as error:
                warnings.setdefault(row, []).append(f"not explained, as {error}")

        statuses = ["ok"] * len(structures)
        for row, why in warnings.items():
            statuses[row] = f"warning: {'; '.join(why)}"
        for row in np.flatnonzero(failed).tolist():
            statuses[row] = f"error: {reasons[row] or 'the prediction is not finite'}"
        values[failed] = np.nan
        return values, statuses, atoms


def stream(
    request: Request, source: Source, decimal: str | None, workers: int, shard: Shard | None = None
) -> Iterator[Predicted]:
    """Only structures and numbers travel to the workers.

    shard: None for Python's objects, of which there may be none at all.
    """
    read_extras = extra_reader(source, request.predictor.manifest.extras, decimal)
    waiting: deque[list[Record]] = deque()

    def work() -> Iterator[Work]:
        rest = source.records()
        head = list(itertools.islice(rest, _CHUNK))
        if shard and not head:
            raise MolstrideError(f"{source.name} has no rows. Check the file.")
        # These rows settle the decimal mark, which must be the same in every shard.
        read_extras(head)
        mine = (shard or Shard()).of(itertools.chain(head, rest))
        for records in chunked(mine, _CHUNK_EXPLAINED if request.explain else _CHUNK):
            waiting.append(records)
            extras, reasons = read_extras(records)
            problems = [r.problem or reason for r, reason in zip(records, reasons, strict=True)]
            yield [record.structure for record in records], extras, problems

    results = ordered_map(request, work(), workers, _FEWEST_CHUNKS_FOR_WORKERS)
    return (Predicted(waiting.popleft(), *result) for result in results)
