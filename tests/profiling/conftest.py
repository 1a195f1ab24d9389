import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from molstride.profiling.timeline import DeviceTimeline, Timeline

# It has no optimiser, because making one takes PyTorch seconds.
TRAIN = """
import sys, time, torch
from torch.utils.data import DataLoader

def collate(rows):
    time.sleep(0 if "--cached" in sys.argv else 0.05)
    return torch.stack(rows)

model = torch.nn.Sequential(torch.nn.Linear(3, 1))
for _ in range(3):
    for x in DataLoader(torch.ones(16, 3), 2, collate_fn=collate):
        loss = model.train()(x).sum()
        print(loss.item())
        loss.backward()
    with torch.no_grad():
        for x in DataLoader(torch.ones(4, 3), 2):
            model.eval()(x)
"""


class Host:
    """A clock that moves only when told to."""

    def __init__(self):
        self.now = 0.0
        self.timeline = Timeline(lambda: self.now)

    def work(self, ms):
        self.now += ms / 1e3


class Device:
    """An accelerator that falls behind: work is only queued, until `done` moves or one waits."""

    def __init__(self, backlog=2048):
        self.queued = self.done = 0.0
        self.waits = self.live_events = 0
        self.timeline = DeviceTimeline(lambda: Event(self), backlog)

    def work(self, ms):
        self.queued += ms


class Event:
    def __init__(self, device):
        self.device, self.at = device, device.queued
        device.live_events += 1

    def __del__(self):
        self.device.live_events -= 1

    def query(self):
        return self.at <= self.device.done

    def synchronize(self):
        self.device.waits += 1
        self.device.done = max(self.device.done, self.at)

    def elapsed_time(self, end):
        assert self.query() and end.query(), "CUDA raises for an event that has not completed"
        return end.at - self.at


@pytest.fixture(params=[Host, Device])
def clock(request):
    """Either substitute, so that a test holds for times read at once and times read later."""
    return request.param()


@pytest.fixture(scope="session")
def clocks():
    """The two classes, for tests that make their own."""
    return Host, Device


@pytest.fixture(scope="session")
def manual_commands(tmp_path_factory):
    """The folder in which the `sh` examples of profile-scripts.md ran, and each one's process."""
    folder = tmp_path_factory.mktemp("manual")
    (folder / "train.py").write_text(TRAIN)
    page = (Path(__file__).parents[2] / "docs" / "profile-scripts.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    options = {"cwd": folder, "env": os.environ | {"PYTHONUTF8": "1"}, "encoding": "utf-8"}
    ran = []
    for line in lines:
        command = [sys.executable, "-m", *shlex.split(line, comments=True)]
        ran.append(subprocess.run(command, capture_output=True, check=False, **options))
        assert ran[-1].returncode == 0, ran[-1].stderr
    return folder, ran
