"""What `prune`, `quantize`, `export` and `optimize` share: the model and its rows going in, and
the file and its figures coming out."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from molstride.compression.export import exported, require_exporter
from molstride.compression.members import float_network, networks_of
from molstride.compression.probes import DRUGS, Sample, probes
from molstride.compression.pruning import sparsity
from molstride.config.compose import as_config
from molstride.config.schema import Config
from molstride.data.dataset import Dataset
from molstride.data.splits import PARTS
from molstride.errors import MolstrideError
from molstride.evaluation.growth import Errors, errors
from molstride.evaluation.speed import Speed, measure_speeds
from molstride.io.atomic import atomic_path
from molstride.models.predictor import Predictor
from molstride.store.model_file import ModelFile, is_onnx_name, serialise
from molstride.workflows import scoring
from molstride.workflows.combining import recalibrated
from molstride.workflows.evaluate import run_data
from molstride.workflows.models import open_model
from molstride.workflows.outputs import local_output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """`parts` are the run's train, val and test rows, or empty if its data cannot be had."""

    parent: Predictor
    parts: dict[str, Dataset]
    config: Config
    output: Path

    @classmethod
    def open(
        cls,
        model: str | os.PathLike,
        output: str | os.PathLike,
        data: Any,
        cfg: Any,
        force: bool,
        needs_data: str | None = None,
    ) -> "Job":
        """`needs_data` names the work, if any, that cannot be done without the run's data."""
        config = as_config(cfg)
        path = local_output(output, force)
        if is_onnx_name(path):
            require_exporter()
        parent = open_model(model, config.registry.url)
        parent.first_network()
        if config.model.model_fields_set:
            logger.warning("The model.* keys are ignored: the network is the one in the file.")
        return cls(parent, _parts(parent, data, config, needs_data), config, path)

    @property
    def sample(self) -> Sample:
        """What speed is measured on."""
        if val := self.parts.get("val"):
            return Sample(val.features, val.rows, val.extras)
        return probes(self.parent, DRUGS)

    @property
    def must_export(self) -> bool:
        runtimes = [member.runtime for member in self.parent.manifest.members]
        return is_onnx_name(self.output) or "onnx" in runtimes

    def errors(self, predictor: Predictor, part: str = "val") -> Errors:
        rows = self.parts[part]
        predicted = scoring.predictions(predictor, rows)
        return errors(rows.targets, rows.values, rows.relations, predicted)

    def speeds(self, predictors: list[Predictor]) -> list[Speed]:
        sample = self.sample
        return measure_speeds(
            [(p, sample.extras) for p in predictors], sample.features, sample.rows
        )

    def finish(self, file: ModelFile, step: dict[str, Any]) -> dict[str, Any]:
        """Write `file`, with `step` added to its history, and compare it as read back."""
        if self.must_export and any(m.runtime != "onnx" for m in networks_of(file).values()):
            logger.info("Exporting to ONNX, and checking the result against PyTorch")
            file = exported(file, [self.sample])
        if self.must_export and any(m.compression.pruned for m in networks_of(file).values()):
            logger.warning("An exported network stores its zeros too, so pruning saves no bytes.")
        file = recalibrated(file, self.parts.get("val"))
        origin = file.manifest.origin
        origin = origin | {"compression": [*origin.get("compression", ()), step]}
        file = replace(file, manifest=file.manifest.model_copy(update={"origin": origin}))
        with atomic_path(self.output) as partial:
            partial.write_bytes(serialise(file, as_onnx=is_onnx_name(self.output)))
            pair = [self.parent, open_model(partial)]
            speeds = self.speeds(pair)
            before, after = (
                self._figures(p) | s.figures() for p, s in zip(pair, speeds, strict=True)
            )
        return {
            "output": str(self.output),
            "units": {target.name: target.unit for target in self.parent.targets},
            "split": {name: len(rows) for name, rows in self.parts.items()} or None,
            "kernel": len(networks_of(file)) < len(file.manifest.members),
            "before": before,
            "after": after,
            "speedup": after["molecules_per_s"] / before["molecules_per_s"],
            "faster": speeds[1].faster_than(speeds[0]),
        }

    def _figures(self, predictor: Predictor) -> dict[str, Any]:
        file = predictor.file
        counts = [sparsity(float_network(file, index)) for index in networks_of(file)]
        return {
            "file_bytes": file.file_bytes,
            "weight_bytes": file.weight_bytes,
            "linear_weights": sum(count["total_elems"] for count in counts),
            "zero_weights": sum(count["zero_elems"] for count in counts),
        } | {part: self.errors(predictor, part) if self.parts else None for part in PARTS[1:]}


def _parts(
    parent: Predictor, data: Any, config: Config, needed_for: str | None
) -> dict[str, Dataset]:
    try:
        whole, parts = run_data(parent, data, config, "Say where the run's data is with --data.")
    except MolstrideError as error:
        if needed_for:
            raise MolstrideError(f"{needed_for} needs the run's data. {error}") from None
        if data is not None:
            raise
        logger.warning("The cost in accuracy cannot be measured. %s", error)
        return {}
    return {name: whole.subset(parts == number) for number, name in enumerate(PARTS)}
