"""One process's recording, from the hooks to its part of the profile."""

import atexit
import json
import os
import sys
import time
import weakref
from pathlib import Path
from typing import Any

from torch.utils.data import get_worker_info

from molstride.errors import MolstrideError
from molstride.profiling.memory import peak_memory
from molstride.profiling.parts import SETTINGS, write_part
from molstride.profiling.ranks import rank_and_size
from molstride.profiling.timeline import Timeline
from molstride.profiling.watch import circumstances
from molstride.profiling.watch.hooks import Hooks
from molstride.profiling.watch.ledger import WARMUP_STEPS
from molstride.profiling.watch.loop import Loop

_MOST_SECONDS_BETWEEN_SAVES = 30


class Recording:
    """Watches the calling thread until `finish`. After `steps` steps it ends the process.

    The part is also saved now and then, so that a process that is killed leaves one.
    """

    def __init__(
        self, folder: Path | None, steps: int | None = None, timeline: Timeline | None = None
    ) -> None:
        self._folder, self._limit = folder, steps
        self._began = time.time()
        self._save_at, self._pause = 0.0, 1.0
        self._rank = rank_and_size()
        self._cores = circumstances.CoreUse()
        self._stopped = False
        self._loop = Loop(self._after_step, timeline)
        self._hooks: Hooks | None = Hooks(self._loop)
        if hasattr(os, "register_at_fork"):
            forget = weakref.WeakMethod(self._forget)
            os.register_at_fork(after_in_child=lambda: (forget() or tuple)())

    def finish(self) -> None:
        if self._hooks is not None:
            self._hooks.remove()
            self._hooks = None
            self._loop.close()
            self._save()

    def report(self) -> dict[str, Any]:
        self._loop.tape.settle()
        report, inspector = self._loop.ledger.report(), self._loop.inspector
        return report | {
            "per_layer": inspector.roots.name_rows(report["per_layer"]),
            "device": str(self._loop.device or "cpu"),
            "peak_memory": peak_memory(),
            "probe": inspector.probed,
            "recompiles": circumstances.recompiles(self._began),
            "threads": self._cores.report(),
            "process": {
                "rank": self._rank[0],
                "world_size": self._rank[1],
                "finished": self._hooks is None,
                "stopped_early": self._stopped,
                "saved_at": time.time(),
            },
        }

    def _after_step(self, steps: int) -> None:
        if steps <= WARMUP_STEPS:
            if get_worker_info() is not None:  # A spawned worker, whose transforms are modules.
                self._forget()
                return
            self._rank = rank_and_size()
            self._cores = circumstances.CoreUse()
        elif self._limit is not None and steps >= WARMUP_STEPS + self._limit:
            self._stopped = True
            self.finish()
            sys.exit(0)
        elif time.monotonic() >= self._save_at:
            self._save()
            self._save_at = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _MOST_SECONDS_BETWEEN_SAVES)

    def _save(self) -> None:
        self._loop.tape.settle()
        if self._folder is None or not self._loop.ledger.main.count:
            return
        try:
            write_part(self._folder, self.report())
        except (OSError, MolstrideError) as error:  # The script matters more than its profile.
            print(f"Warning: the profile cannot be saved: {error}", file=sys.stderr)
            self._folder = None

    def _forget(self) -> None:
        self._folder = None
        if self._hooks is not None:
            self._hooks.remove()
            self._hooks = None
            self._loop.inspector.stop()


def record_this_process() -> None:
    """Record until Python exits, as `profile run` has asked through the environment."""
    settings = json.loads(os.environ[SETTINGS])
    atexit.register(Recording(Path(settings["folder"]), settings["steps"]).finish)
