"""`train`: from data and a configuration to a run folder."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from molstride.config.compose import as_config, to_yaml
from molstride.config.schema import Config
from molstride.errors import MolstrideError
from molstride.io.atomic import write_json, write_text
from molstride.models.devices import choose_device, torch_threads
from molstride.models.network_member import NetworkMember
from molstride.models.networks import find_network
from molstride.profiling import TrainingStage
from molstride.store import run_folder
from molstride.store.run_folder import Run
from molstride.tracking.trackers import Trackers
from molstride.training.context import Context, Hook
from molstride.training.loop import fit
from molstride.training.ranks import Ranks, restarted_by_torchrun, torchrun_ranks
from molstride.workflows import fitting, resuming, run_files, run_place, run_results, run_tracking
from molstride.workflows.folds import Fold, make_folds, score_folds
from molstride.workflows.further import Plan, further_members
from molstride.workflows.preparation import Prepared, lanes, prepare, with_resources
from molstride.workflows.report import add_report
from molstride.workflows.run_profile import RunProfile
from molstride.workflows.settings import parent_of, settle_model, with_training

logger = logging.getLogger(__name__)


def train(
    cfg: Any = None,
    hooks: Iterable[Hook] = (),
    *,
    dataset: Any = None,
    force: bool = False,
    resume: bool = False,
    progress: Hook | None = None,
) -> Run:
    """Train a model, test it as saved, and return the run.

    cfg: a dict (nested, or with dotted keys), a `DictConfig` or the typed configuration.
    hooks: each is called as `hook(ctx, stage)` at every `TrainingStage`, in every rank.
    dataset: a `Dataset` or DataFrame to use instead of `training.data_path`.
    resume: go on from the state in `training.model_dir`, if it has one.
    progress: a hook that only watches, and so is called in rank 0 alone.
    """
    started, hooks = time.monotonic(), list(hooks)
    config = as_config(cfg)
    if not all(map(callable, hooks)):
        raise MolstrideError("Each hook must be callable as hook(ctx, stage).")
    if resume and not config.training.model_dir:
        raise MolstrideError("--resume needs to know the run. Name its folder with --out.")
    resume = resume or restarted_by_torchrun()
    parent = parent_of(config)
    settle_model(config.model, 1, parent)
    ranks = torchrun_ranks(choose_device(config.training.device))
    if ranks.rank == 0:
        run_place.check(config, force, resume)
        Trackers(config).require()

    profile = RunProfile(config.training, hooks)
    with profile.stage("data"):
        config, run = prepare(config, dataset, parent)
        folds = make_folds(config, run)
    config = with_resources(config, run.train.data, ranks, hooked=bool(hooks))
    _require_one_run(resuming.identity(config, run), ranks)
    at_once = lanes(config, ranks.device, hooked=bool(hooks))
    processes = at_once * (1 if ranks.size > 1 else config.training.ranks or 1)
    with torch_threads((config.training.threads or 1) // processes), torch.random.fork_rng([]):
        if ranks.rank:
            return _follow(config, run, ranks, hooks)
        watchers: list[Hook] = [_log_epoch, *filter(None, [progress]), *hooks]
        config = with_training(config, model_dir=run_place.choose(config))
        with run_place.claim(config, force, resume) as folder:
            location, identity = str(config.training.model_dir), resuming.identity(config, run)
            plan = Plan(
                config=config,
                splits=[(run.train, run.val), *((fold.train, fold.val) for fold in folds)],
                parent=run.parent,
                network=find_network(config.model.name),
                checkpoints=resuming.Checkpoints(folder, location, identity),
                device=ranks.device,
                lanes=at_once,
                started=started,
            )
            _lead(plan, run, folds, ranks, watchers, profile)
        return ranks.share(Run(folder))


def _lead(
    plan: Plan,
    run: Prepared,
    folds: Sequence[Fold],
    ranks: Ranks,
    hooks: Sequence[Hook],
    profile: RunProfile,
) -> None:
    """Rank 0's part: all that is written or logged."""
    config, checkpoints, folder = plan.config, plan.checkpoints, plan.checkpoints.folder
    state = checkpoints.start()
    if (folder / run_folder.METRICS).exists():
        logger.info("The run has finished already.")
        ranks.share(None)
        return
    write_text(folder / run_folder.CONFIG, to_yaml(config))
    run_files.write_split(folder, run.data, run.parts)

    member, module = fitting.new_network(config, run.train, run.parent)
    network = NetworkMember(module, member.featuriser, ranks.device)
    _log_plan(plan, network)
    with Trackers(config).following(folder) as trackers, further_members(plan, hooks) as the_rest:
        members: list[Any] = [(member, network)]
        if config.kernel.enable:
            with profile.stage("kernel"):
                members.append(fitting.fit_kernel_member(run.train, config))

        job = fitting.job_for(network, run.train, run.val, config)
        seconds, state = ranks.share((plan.seconds(0), state))
        job = replace(job, seconds=seconds, state=state)
        with profile.stage("training"), ExitStack() as stack:
            if ranks.size < (config.training.ranks or 1):
                from molstride.training.followers import followers

                ranks = stack.enter_context(
                    followers(job, config.training.ranks or 1, ranks.device)
                )
            recorded: list[Hook] = [profile, *hooks, run_tracking.epoch_hook(trackers, run.data)]
            ctx = fit(job, ranks, fitting.scorer(run.val), recorded, checkpoints)
            further, *of_folds = the_rest()
        if config.training.budget:
            config = with_training(config, budget=None, epochs=None, steps=ctx.schedule.total)
            write_text(folder / run_folder.CONFIG, to_yaml(config))

        with profile.stage("testing"):
            metrics = run_results.save_and_test(folder, config, run, [*members, *further], profile)
            if folds:
                metrics["folds"] = score_folds(folder, run.data, folds, of_folds)
        metrics["training"] = {
            "epochs": ctx.epoch,
            "steps": ctx.step,
            "best_epoch": ctx.best_epoch,
            "stopped_early": ctx.stopped_early,
            "seconds": round(ctx.seconds, 1),
        }
        run_files.write_history(folder, ctx.history)
        write_json(folder / run_folder.PROFILE, profile.finish(ctx))
        write_json(folder / run_folder.METRICS, metrics)
        run_place.drop_further_states(config, folder)
        add_report(folder, checkpoints.location)
        run_tracking.report(trackers, config, folder, ctx, run.test)


def _follow(config: Config, run: Prepared, ranks: Ranks, hooks: Sequence[Hook]) -> Run:
    """Another of torchrun's ranks. Rank 0 sends the state, so no folder has to be shared."""
    if orders := ranks.share(None):
        member, module = fitting.new_network(config, run.train, run.parent)
        job = fitting.job_for(NetworkMember(module, member.featuriser), run.train, run.val, config)
        fit(replace(job, seconds=orders[0], state=orders[1]), ranks, hooks=hooks)
    return ranks.share(None)


def _require_one_run(identity: dict[str, Any], ranks: Ranks) -> None:
    first, *others = ranks.collect(identity)
    for rank, other in enumerate(others, 1):
        if serious := resuming.differences(first, other)[0]:
            raise MolstrideError(
                f"From rank 0 to rank {rank}, {'; '.join(serious)}. "
                "Give every machine the same files and command."
            )


def _log_plan(plan: Plan, network: NetworkMember) -> None:
    training, name = plan.config.training, plan.network.name
    count, threads = training.ranks or 1, torch.get_num_threads()
    workers = f"{count} ranks of " * (count > 1) + f"{threads} thread{'s' * (threads > 1)}"
    weights = sum(parameter.numel() for parameter in network.network.parameters())
    logger.info("Device: %s, %s. %s has %s weights", network.device, workers, name, f"{weights:,}")
    if training.networks > 1:
        logger.info("Training %d networks, %d at a time", training.networks, plan.lanes)


def _log_epoch(ctx: Context, stage: TrainingStage) -> None:
    if stage is TrainingStage.AFTER_EPOCH:
        row = ctx.history[-1]
        shown = ("train_loss", "val_loss", "val_mae", "val_roc_auc")
        figures = (f"{key} {row[key]:.4g}" for key in shown if row.get(key) is not None)
        logger.info("Epoch %d: %s (%.1f s)", ctx.epoch, ", ".join(figures), row["seconds"])
