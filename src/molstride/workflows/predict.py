"""`predict`: one row out for each row in, in order, written to a file or to stdout."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from molstride.config.compose import as_config
from molstride.data import qm9
from molstride.data.readers import expected_rows
from molstride.data.writers import open_writer
from molstride.errors import MolstrideError
from molstride.workflows import datasets
from molstride.workflows.explain import MOST_DRAWINGS, Explained, write_page
from molstride.workflows.models import open_model
from molstride.workflows.outputs import local_output, local_page
from molstride.workflows.prediction_table import STATUS, cells, columns
from molstride.workflows.screening import Predicted, Request, stream
from molstride.workflows.shards import Shard

logger = logging.getLogger(__name__)


def predict_file(
    model: str | os.PathLike,
    data: Any,
    output: str | Path | None = None,
    cfg: Any = None,
    *,
    interval: float | None = None,
    explain: bool = False,
    drawing: str | Path | None = None,
    shard: str = "0/1",
    strict: bool = False,
    verbatim: bool = False,
    force: bool = False,
    progress: Callable[[int, int | None], None] = lambda rows, total: None,
) -> dict[str, int]:
    """Write predictions to `output`, or to stdout, and count the rows: ok, warning and error.

    drawing: the page that draws the explanations; by default OUTPUT.html, if there is an output.
    shard: "I/N" takes every Nth record, from the Ith, which counts from 0.
    progress: is told each chunk's rows and, where that is cheap to know, about how many there are.
    """
    config, share = as_config(cfg), Shard.parse(shard)
    if output is not None:
        output = local_output(output, force)
    drawing = drawing or (f"{output}.html" if explain and output else None)
    page = local_page(drawing, force) if drawing else None
    request = Request(open_model(model, config.registry.url), interval, explain or bool(page))
    if datasets.is_qm9(data):
        chosen = config.data.limit, config.seed, config.data.embed
        source = qm9.read_qm9(qm9.TARGETS[:1], None, *chosen).source
    else:
        source = datasets.open_data(data, config.data)
    chunks = stream(request, source, config.data.decimal, datasets.workers(config), share)

    expected = share.size(expected_rows(source) or 0) or None
    counts = {"ok": 0, "warning": 0, "error": 0}
    first_error, explained, drawn = "", 0, list[Explained]()
    targets = request.predictor.targets
    with open_writer(output, columns(request, source), request.numbers, verbatim=verbatim) as out:
        for chunk in chunks:
            added = cells(request, chunk, _as_text)
            for at, status in enumerate(chunk.statuses):
                kind = status.partition(":")[0]
                counts[kind] += 1
                if kind == "error":
                    first_error = first_error or f"line {chunk.records[at].line}, {status}"
                    added[at][:-1] = [None] * (len(added[at]) - 1)
            out.write(chunk.records, added)
            explained += len(chunk.atoms)
            drawn += _explained(request, chunk)[: -(-MOST_DRAWINGS // len(targets)) - len(drawn)]
            progress(len(added), expected and max(expected, sum(counts.values())))

    if page:
        write_page(page, targets, drawn, explained)
        logger.info("The contributions are drawn in %s", page)
    elif explain:
        logger.info("To draw the contributions too, add --drawing FILE.html")
    total = sum(counts.values())
    if counts["error"] and (strict or counts["error"] == total):
        raise MolstrideError(
            f"{counts['error']:,} of {total:,} rows could not be predicted (the first: "
            f"{first_error}). The column {STATUS} has each reason."
        )
    return counts


def _explained(request: Request, chunk: Predicted) -> list[Explained]:
    predictions = [which == 0 for which, _ in request.numbers.values()]
    return [
        Explained(chunk.records[at], chunk.values[at, predictions], chunk.statuses[at], atoms)
        for at, atoms in chunk.atoms.items()
    ]


def _as_text(atoms: list[float]) -> str:
    """A JSON list."""
    return f"[{', '.join(f'{value:.4g}' for value in atoms)}]"
