"""Whether a comparison is evidence enough to replace the champion."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from molstride.errors import MolstrideError, listing

DEFAULT_MARGIN = 0.01
_LEAST_SAVING = 0.05


@dataclass(frozen=True)
class Policy:
    """Better by `margin`; or, with `tolerance`, no worse than that and faster or smaller.

    Both are shares of the champion's error.
    """

    margin: float | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.margin is not None and self.tolerance is not None:
            raise MolstrideError("--margin and --tolerance are two policies. Give one of them.")
        for flag, share in (("--margin", self.margin), ("--tolerance", self.tolerance)):
            if share is not None and not 0 <= share < 1:
                raise MolstrideError(
                    f"{flag} is {share:g}. Give a share of the champion's error, from 0 to "
                    "below 1: 0.02 is 2%."
                )
        if self.margin is None and self.tolerance is None:
            object.__setattr__(self, "margin", DEFAULT_MARGIN)

    def decide(self, comparison: Mapping[str, Any]) -> tuple[bool, str]:
        """Whether to promote, and why."""
        if unknown := [name for name, t in comparison["targets"].items() if t["too_few"]]:
            return False, (
                f"there are too few compounds to judge {listing(unknown)}; give more data, "
                "or name the targets to judge with --target"
            )
        if self.tolerance is not None:
            return _no_worse_and_cheaper(comparison, self.tolerance)
        return _better(comparison, self.margin or 0.0)


def _better(comparison: Mapping[str, Any], margin: float) -> tuple[bool, str]:
    targets, overall = comparison["targets"], comparison["overall"]
    if worse := [name for name, target in targets.items() if target["interval"][0] > 0]:
        return False, f"it is clearly worse for {listing(worse)}"
    low, high = overall["change_interval"]
    found = (
        f"the {'mean ' * (len(targets) > 1)}error changes by {overall['change']:+z.1%} "
        f"({comparison['confidence'] * 100:g}% interval {low:+z.1%} to {high:+z.1%})"
    )
    if high < -margin:
        return True, f"{found}, which is better beyond the margin of {margin * 100:g}%"
    return False, f"{found}, which does not show a gain of more than {margin * 100:g}%"


def _no_worse_and_cheaper(comparison: Mapping[str, Any], tolerance: float) -> tuple[bool, str]:
    name, target = max(comparison["targets"].items(), key=lambda t: t[1]["change_interval"][1])
    most = target["change_interval"][1]
    if most > tolerance:
        return False, (
            f"the error of {name!r} may be up by {most:.1%}, "
            f"which is beyond the tolerance of {tolerance * 100:g}%"
        )
    ours, theirs = comparison["challenger"], comparison["champion"]
    gains = []
    if (saving := 1 - ours["weight_bytes"] / theirs["weight_bytes"]) >= _LEAST_SAVING:
        gains.append(f"its weights are {saving:.0%} smaller")
    if comparison["faster"]:
        gains.append(
            f"it is {ours['molecules_per_s'] / theirs['molecules_per_s']:.2f} times as fast"
        )
    within = f"its error is within the tolerance of {tolerance * 100:g}%"
    if gains:
        return True, f"{within}, and {' and '.join(gains)}"
    return False, f"{within}, but it is neither clearly faster nor clearly smaller"
