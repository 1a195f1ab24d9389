"""From what a user names as data to a table, or a data set."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from molstride.config.compose import as_config
from molstride.config.schema import Config, DataConfig
from molstride.data import qm9
from molstride.data.dataset import Dataset, build_dataset, log_left_out
from molstride.data.featurisers import embedded
from molstride.data.labels import LabelOptions, read_table
from molstride.data.readers import ReadOptions, from_objects, open_source
from molstride.data.records import Record, Source, Table
from molstride.errors import MolstrideError, listing, suggest
from molstride.io import remote
from molstride.io.parallel import available_cores
from molstride.targets import Target

logger = logging.getLogger(__name__)
_NOT_FOR_QM9 = ("task", "units", "log", "extras", "labels", "key", "split_column", "smiles_column")
_FOR_A_READY_SET = {"targets", "split", "split_column"}


def load_dataset(
    source: Any, targets: str | Sequence[str] | None = None, *, seed: int = 42, **options: Any
) -> Dataset:
    """A data set from a file, folder, URL, "qm9" or a DataFrame. `options` are `data.*` keys."""
    if given := sorted({"split", "split_column"} & options.keys()):
        raise MolstrideError(
            f"A data set is not split until it is used. Give data.{given[0]} to train, or call "
            "its split(method=..., column=...)."
        )
    config = as_config({"seed": seed, "data": {"targets": _names(targets), **options}})
    return featurised(read(source, config), (), config)


def QM9Dataset(path: str | Path | None = None, *, limit: int | None = None) -> Dataset:
    """QM9 with all 19 targets. `path` is a folder of qm9pack's files, if not the installed one."""
    config = as_config({"data.limit": limit})
    return featurised(qm9.read_qm9(qm9.TARGETS, path, config.data.limit), (), config)


def read(data: Any, config: Config, known: Sequence[Target] = ()) -> Table:
    """`data` is a location or a Python object. `known` are the targets of an existing model."""
    if not is_qm9(data):
        return _read_file(data, config, known)
    if given := [key for key in _NOT_FOR_QM9 if getattr(config.data, key)]:
        raise MolstrideError(f"QM9 is fixed, and takes no data.{given[0]}. Leave that setting out.")
    names = config.data.targets or [target.name for target in known]
    targets = qm9.choose_targets(names, config.training.target_indices or ())
    if known and (
        len(targets) != len(known)
        or any(
            theirs.task != ours.task or theirs.unit not in (None, ours.unit)
            for ours, theirs in zip(targets, known, strict=True)
        )
    ):
        described = listing(f"{target.name} in {target.unit}" for target in targets)
        raise MolstrideError(f"QM9 has {described}, which the model does not predict.")
    table = qm9.read_qm9(targets, None, config.data.limit, config.seed, config.data.embed)
    return replace(table, targets=tuple(known) or targets)


def _read_file(data: Any, config: Config, known: Sequence[Target]) -> Table:
    """Messages name a URL as the user gave it, and not by its copy in the cache."""
    local = _local(data)
    try:
        table = read_table(open_data(local, config.data), label_options(config), known)
    except MolstrideError as error:
        if local is data:
            raise
        raise MolstrideError(str(error).replace(local, data)) from None
    return table if local is data else replace(table, source=replace(table.source, name=data))


def _local(location: Any) -> Any:
    if not remote.is_url(location):
        return location
    # An SDF may have its labels in a file beside it.
    return str(remote.fetch(location, [".csv"] if location.lower().endswith(".sdf") else []))


def with_chosen_targets(data: Dataset, config: Config) -> Dataset:
    """A ready data set, cut down to the targets that the configuration names, if any."""
    for key in config.data.model_dump(exclude_defaults=True, exclude=_FOR_A_READY_SET):
        logger.warning("data.%s has no effect on a ready data set. Give it to load_dataset.", key)
    table, names = data.table, [target.name for target in data.targets]
    chosen = config.data.targets or config.training.target_indices
    if not chosen and table.targets == qm9.TARGETS:
        chosen = [qm9.DEFAULT_TARGET]
    if not chosen or chosen == ["all"]:
        return data
    positions = {key: index for index, name in enumerate(names) for key in (index, name)}
    for name in chosen:
        if name not in positions:
            raise MolstrideError(
                f"The data set has no target {name!r}. {suggest(str(name), names)}"
            )
    at = [positions[name] for name in chosen]
    targets = tuple(table.targets[index] for index in at)
    cut = replace(
        table, targets=targets, values=table.values[:, at], relations=table.relations[:, at]
    )
    return replace(data, table=cut)


def is_qm9(data: Any) -> bool:
    return isinstance(data, str) and data.lower() == qm9.NAME


def open_data(data: Any, config: DataConfig) -> Source:
    names = {field.name for field in fields(ReadOptions)}
    options = ReadOptions(**config.model_dump(include=names))
    if isinstance(data, str | os.PathLike):
        source = open_source(os.fspath(_local(data)), options)
    else:
        source = from_objects(data, options)

    def embeddable() -> Iterator[Record]:
        return (r._replace(structure=r.structure._replace(embed=True)) for r in source.records())

    return replace(source, records=embeddable) if config.embed else source


def label_options(config: Config) -> LabelOptions:
    data = config.data
    return LabelOptions(
        targets=tuple(data.targets),
        target_indices=tuple(config.training.target_indices or ()),
        task=data.task,
        units=data.units,
        log=tuple(data.log),
        extras=tuple(data.extras),
        decimal=data.decimal,
        relation_columns=data.relation_columns,
        labels=_local(data.labels),
        key=data.key,
        ignore=tuple(filter(None, [data.split_column, data.split.partition(":")[2]])),
        limit=data.limit,
        seed=config.seed,
    )


def featurised(table: Table, featurisers: Sequence[str], config: Config) -> Dataset:
    """The data set, with what was left out of it logged."""
    dataset = build_dataset(table, featurisers, workers(config))
    for note in table.notes:
        logger.warning("%s", note)
    log_left_out(dataset.rejected, "rows")
    log_left_out(table.label_problems, "labels")
    if not len(dataset):
        raise MolstrideError(
            f"No row of {table.source.name} can be used (the first: {dataset.rejected[0].reason}). "
            "`molstride check` lists the reasons."
        )
    if made := int(embedded(dataset.features, dataset.rows).sum()):
        logger.warning("%s of the rows have a conformer that --embed made.", f"{made:,}")
    return dataset


def workers(config: Config) -> int:
    threads = config.training.threads or available_cores()
    asked = config.training.num_workers
    return threads if asked is None else max(1, min(asked, threads))


def _names(targets: str | Sequence[str] | None) -> list[str]:
    return [targets] if isinstance(targets, str | int) else list(targets or ())
