"""`load_model`: a model in Python, which predicts for SMILES, RDKit molecules or a DataFrame."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from molstride.config.compose import as_config
from molstride.data.records import Source
from molstride.errors import MolstrideError, suggest
from molstride.io.parallel import available_cores
from molstride.models.predictor import Predictor
from molstride.targets import Target
from molstride.workflows import datasets
from molstride.workflows.models import open_model
from molstride.workflows.prediction_table import cells, columns
from molstride.workflows.screening import Predicted, Request, stream

if TYPE_CHECKING:
    import pandas

_OPTIONS = ("smiles_column", "decimal", "embed")


class Model:
    """A trained model, as `load_model` returns it."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def __repr__(self) -> str:
        return f"Model(targets={[target.name for target in self.targets]})"

    @property
    def targets(self) -> tuple[Target, ...]:
        return self._predictor.targets

    def predict(self, inputs: Any, **options: Any) -> np.ndarray:
        """float64 [inputs, targets] in the targets' units, NaN for an input that cannot be used.

        inputs: SMILES strings, RDKit molecules or a DataFrame. `options` say how to read them.
        """
        if asked := sorted({"interval", "explain"} & options.keys()):
            raise MolstrideError(f"predict gives values alone. Use predict_table for {asked[0]}.")
        chunks = _run(Request(self._predictor), inputs, options)[1]
        return np.concatenate([np.zeros((0, len(self.targets))), *(c.values for c in chunks)])

    def predict_table(
        self, inputs: Any, *, interval: float | None = None, explain: bool = False, **options: Any
    ) -> "pandas.DataFrame":
        """The columns that `molstride predict` writes, with each row's `pred_status`.

        interval: a share such as 0.9, which adds TARGET_lo and TARGET_hi.
        explain: adds TARGET_atoms, a list of each atom's contribution.
        """
        import pandas

        request = Request(self._predictor, interval, explain)
        source, chunks = _run(request, inputs, options)
        rows = [
            (*record.cells, *added)
            for chunk in chunks
            for record, added in zip(chunk.records, cells(request, chunk), strict=True)
        ]
        index = inputs.index if isinstance(inputs, pandas.DataFrame | pandas.Series) else None
        return pandas.DataFrame(rows, index, columns(request, source))


def _run(request: Request, inputs: Any, options: dict) -> tuple[Source, Iterator[Predicted]]:
    for key in options:
        if key not in _OPTIONS:
            raise MolstrideError(f"Predicting has no option {key!r}. {suggest(key, _OPTIONS)}")
    config = as_config({"data": options})
    source = datasets.open_data([inputs] if isinstance(inputs, str) else inputs, config.data)
    return source, stream(request, source, config.data.decimal, available_cores())


def load_model(source: str | os.PathLike, registry: str | os.PathLike | None = None) -> Model:
    """Open a run folder, a model file, a URL of either, or NAME@production in `registry`."""
    return Model(open_model(source, registry))
