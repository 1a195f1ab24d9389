"""`molstride train`."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from molstride.cli.console import Progress, leads, print_json
from molstride.cli.metrics import print_folds, print_members, print_metrics
from molstride.cli.options import (
    LABELS,
    LEARNING,
    READING,
    REGISTRY,
    Flag,
    Force,
    Json,
    split_arguments,
    with_flags,
)

logger = logging.getLogger(__name__)


class _ProgressHook(Progress):
    def __call__(self, ctx: Any, stage: Any) -> None:
        if stage.name == "AFTER_BATCH":
            self.advance(1, ctx.total_steps)
        elif stage.name == "BEFORE_TRAINING":
            self.done = self.done_before = ctx.step


@with_flags(
    Flag("-o --out", "training.model_dir", str, "DIR", "A folder or URL; else under runs/."),
    Flag("--epochs", "training.epochs", int, "N", "Passes over the training rows."),
    Flag("--budget", "training.budget", str, "TIME", "Finish in about this time: 90s, 2m, 1h."),
    Flag("--ensemble", "training.ensemble", int, "N", "Average N networks in one model."),
    Flag("--folds", "training.folds", int, "K", "Also cross-validate, in K folds of all rows."),
    *LABELS,
    *LEARNING,
    *READING,
    *REGISTRY,
)
def train(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATA] [KEY=VALUE]...", help="A file, a URL, or qm9 (the default); overrides."
        ),
    ] = None,
    config_file: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="Settings in YAML.")
    ] = None,
    cfg: Annotated[bool, typer.Option("--cfg", help="Print the configuration, and stop.")] = False,
    multirun: Annotated[
        bool, typer.Option("--multirun", help="Run the grid of comma-separated values.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, if it has begun.")
    ] = False,
    as_json: Json = False,
    force: Force = False,
    *,
    flags: dict[str, Any],
) -> None:
    """Train a model, and print its test error."""
    from molstride.config.compose import compose, to_yaml

    (data,), overrides = split_arguments(arguments, ["DATA"])
    if data is not None:
        flags["training.data_path"] = data
    grid = compose(overrides, flags, config_file, multirun)

    from molstride.workflows.run_place import place_runs
    from molstride.workflows.settings import resolved_config

    configs = [config for config, _ in grid]
    if cfg:
        resolved = [resolved_config(config) for config in configs]
        if as_json:
            documents = [config.model_dump(mode="json") for config in resolved]
            print_json({"runs": documents} if multirun else documents[0])
        else:
            print("---\n".join(map(to_yaml, resolved)), end="")
        return

    from molstride.workflows.train import train as run_training

    results = []
    for number, config in enumerate(place_runs(configs, force, resume) if multirun else configs):
        swept = grid[number][1]
        if multirun:
            logger.info("Run %d of %d: %s", number + 1, len(grid), " ".join(swept))
        bar = _ProgressHook("Training", "steps")
        run = run_training(config, force=force, resume=resume, progress=bar)
        if not leads():
            continue
        metrics = run.metrics
        results.append(metrics | {"overrides": swept} if multirun else metrics)
        if not as_json:
            print_members(metrics)
            print_folds(metrics)
            print_metrics(metrics, "Test")
            print(f"\nSaved in {metrics['run']}", *swept, flush=True)
    if as_json and leads():
        print_json({"runs": results} if multirun else results[0])
