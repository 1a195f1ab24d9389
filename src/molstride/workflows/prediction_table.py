"""The columns and cells that predictions add to their input."""

import logging
from typing import Any

from molstride.data.records import Source
from molstride.data.writers import distinct_columns
from molstride.workflows.screening import Predicted, Request

logger = logging.getLogger(__name__)
STATUS = "pred_status"


def columns(request: Request, source: Source) -> list[str]:
    """The input's columns, then ours. An input column that has one of our names is renamed."""
    targets = request.predictor.targets
    atoms = [f"{target.name}_atoms" for target in targets if request.explain]
    ours = [*request.numbers, *atoms, STATUS]
    # An earlier prediction's bounds must not pass for this one's.
    older = [
        name
        for target in targets
        for name in (f"{target.name}_{suffix}" for suffix in ("lo", "hi", "atoms"))
        if f"{target.name}_pred" in source.columns and name not in ours
    ]
    theirs = distinct_columns([*source.columns, *older, *ours])[: len(source.columns)]
    for old, name in zip(source.columns, theirs, strict=True):
        if name != old:
            logger.warning("The input has a column %r already, which is kept as %r.", old, name)
    return [*theirs, *ours]


def cells(request: Request, chunk: Predicted, as_cell: Any = list) -> list[list[Any]]:
    """What each record gets in our columns. `as_cell` is given each list of atoms' numbers."""
    rows = chunk.values.tolist()
    for at, (row, status) in enumerate(zip(rows, chunk.statuses, strict=True)):
        if at in chunk.atoms:
            row += map(as_cell, chunk.atoms[at].T.tolist())
        elif request.explain:
            row += [None] * len(request.predictor.targets)
        row.append(status)
    return rows
