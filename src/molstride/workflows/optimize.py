"""`optimize`: the fastest variant of a model whose validation error stays within a tolerance."""

import logging
import math
import os
from dataclasses import dataclass
from typing import Any

from molstride.compression.channels import can_narrow, narrowed
from molstride.compression.export import exported
from molstride.compression.members import float_network, networks_of, with_network
from molstride.compression.quantizing import SCHEMES, quantized
from molstride.errors import MolstrideError, listing
from molstride.evaluation.growth import largest_growth
from molstride.models.predictor import Predictor
from molstride.store.model_file import ModelFile
from molstride.workflows.combining import recalibrated
from molstride.workflows.compression_job import Job
from molstride.workflows.finetune import epochs_of_the_run, finetune

logger = logging.getLogger(__name__)
# Shares of the width and of the layers. Each is cut from the one before, and then fine-tuned.
_LADDER = ((3 / 4, 5 / 6), (3 / 4, 2 / 3), (1 / 2, 2 / 3), (1 / 2, 1 / 2))
_MOST_EPOCHS = 20


@dataclass(frozen=True)
class _Variant:
    name: str
    predictor: Predictor
    growth: float


def optimize_model(
    model: str | os.PathLike,
    output: str | os.PathLike,
    tolerance: float = 0.02,
    *,
    finetune_epochs: int | None = None,
    data: Any = None,
    cfg: Any = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write the fastest variant for which no validation error grows by more than `tolerance`.

    finetune_epochs: for each smaller network; by default the run's, up to 20. 0 tries none.
    """
    if not 0 <= tolerance < 1:
        raise MolstrideError(
            f"The tolerance is {tolerance:g}. Give a share in [0, 1), such as 0.02 for 2%."
        )
    if (finetune_epochs or 0) < 0:
        raise MolstrideError(f"--finetune-epochs is {finetune_epochs}. Give 0 or more.")
    job = Job.open(model, output, data, cfg, force, "Choosing a variant")
    if finetune_epochs is None:
        finetune_epochs = min(epochs_of_the_run(job), _MOST_EPOCHS)
    # An export moves an error in its last digits, which must not fail a tolerance of zero.
    allowed = tolerance + 1e-5
    variants = _variants(job, allowed, finetune_epochs)

    speeds = job.speeds([variant.predictor for variant in variants])
    usable = [
        at
        for at, variant in enumerate(variants)
        if variant.growth <= allowed and (_is_exported(variant) or not job.must_export)
    ]
    if not usable:
        raise MolstrideError("No exported variant is within the tolerance. Raise --tolerance.")
    # Of variants that are equally fast, the first has been changed least.
    fastest = max((speeds[at] for at in usable), key=lambda speed: speed.molecules_per_s)
    chosen = variants[next(at for at in usable if not fastest.faster_than(speeds[at]))]
    step = {"command": "optimize", "tolerance": tolerance, "variant": chosen.name}
    return job.finish(chosen.predictor.file, step) | {
        "tolerance": tolerance,
        "chosen": chosen.name,
        "variants": [
            {
                "name": variant.name,
                **_form(variant.predictor),
                "change": variant.growth,
                "within_tolerance": variant.growth <= allowed,
                "molecules_per_s": speed.molecules_per_s,
                "weight_bytes": variant.predictor.file.weight_bytes,
            }
            for variant, speed in zip(variants, speeds, strict=True)
        ],
    }


def _form(predictor: Predictor) -> dict[str, Any]:
    """What a variant's name says in words. An ensemble's networks are alike."""
    member = predictor.manifest.members[predictor.first_network()]
    size = {key: member.config.get(key) for key in ("hidden_dim", "num_layers")}
    return {"runtime": member.runtime, "int8": member.compression.int8, **size}


def _variants(job: Job, allowed: float, epochs: int) -> list[_Variant]:
    before, original = job.errors(job.parent), job.parent.file
    if unknown := [name for name, figures in before.items() if not figures]:
        raise MolstrideError(
            f"No validation row has an exact label for {listing(unknown)}, so the tolerance cannot "
            "be checked. Use `molstride export`, which costs no accuracy."
        )
    variants = [_Variant("as it is", job.parent, 0.0)]

    def within_tolerance(name: str, file: ModelFile) -> bool:
        predictor = Predictor(recalibrated(file, job.parts["val"]))
        growth = largest_growth(before, job.errors(predictor))
        logger.info("Tried %s: validation error %s", name, f"{growth:+z.1%}")
        variants.append(_Variant(name, predictor, growth))
        return growth <= allowed

    for scheme, rounded in SCHEMES.items():
        within_tolerance(f"INT8 {rounded}", quantized(original, scheme))
    to_export = {} if _is_exported(variants[0]) else {"ONNX": original}
    file, sizes = original, [_size(original)]
    for width, layers in _LADDER if epochs and sizes[0] else ():
        smaller = _smaller(original, file, width, layers)
        if _size(smaller) in sizes:
            continue
        sizes.append(_size(smaller))
        logger.info("Trying %s", sizes[-1])
        file = _finetuned(job, smaller, epochs)
        if not within_tolerance(sizes[-1], file):
            break
        # Exporting takes seconds, so only the smallest network that passes is worth it.
        to_export = {k: v for k, v in to_export.items() if v is original}
        to_export[f"{sizes[-1]}, ONNX"] = file
        # A step costs more accuracy than the one before, so the next would be trained in vain.
        if variants[-1].growth > allowed / 2:
            break
    try:
        for name, file in to_export.items():
            within_tolerance(name, exported(file, [job.sample]))
    except MolstrideError as error:
        if job.must_export:
            raise
        logger.warning("ONNX Runtime, usually the fastest, was not tried. %s", error)
    return variants


def _smaller(original: ModelFile, file: ModelFile, width: float, layers: float) -> ModelFile:
    for index, member in networks_of(file).items():
        full = original.manifest.members[index].config
        # The processor works on eight numbers at a time.
        channels = min(full["hidden_dim"], 8 * math.ceil(full["hidden_dim"] * width / 8))
        kept = math.ceil(round(full.get("num_layers", 0) * layers, 6))
        cut = narrowed(member, float_network(file, index), channels, kept)
        file = with_network(file, index, *cut)
    return file


def _finetuned(job: Job, file: ModelFile, epochs: int) -> ModelFile:
    for index, member in networks_of(file).items():
        network = float_network(file, index)
        finetune(job, index, member, network, epochs)
        file = with_network(file, index, member, network)
    return file


def _size(file: ModelFile) -> str:
    """The networks' width and depth in words; empty if one of them cannot be narrowed."""
    members = networks_of(file)
    if not all(can_narrow(member, float_network(file, i)) for i, member in members.items()):
        return ""
    words = (
        f"width {m.config['hidden_dim']}"
        + (f", {n} layer(s)" if (n := m.config.get("num_layers")) else "")
        for m in members.values()
    )
    return "; ".join(dict.fromkeys(words))


def _is_exported(variant: _Variant) -> bool:
    return all(m.runtime == "onnx" for m in networks_of(variant.predictor.file).values())
