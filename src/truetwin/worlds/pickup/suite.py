"""The pickup worlds, as `grade` runs them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from truetwin.core.progress import Progress
from truetwin.worlds.grading.candidates import open_controller
from truetwin.worlds.grading.grade import Grade
from truetwin.worlds.grading.options import GradeOptions, one_of
from truetwin.worlds.grading.seeds import run_seeds
from truetwin.worlds.grading.suite import Suite
from truetwin.worlds.pickup.rules import LADDER, SCENARIOS
from truetwin.worlds.pickup.world import PickupWorld

_SEEDS_FOR_A_VERDICT = 100  # With fewer, a share near the gate is uncertain by over 6 points.


class PickupSuite(Suite[Grade]):
    """A torque controller, in one scenario."""

    takes = (
        "controller",
        "scenario",
        "seeds",
        "public",
        "success_mode",
        "timeout",
        "workers",
        "cluster",
    )
    defaults: ClassVar = {"scenario": "nominal"}
    scenarios = SCENARIOS
    figure = "tracking"

    def __init__(self, options: GradeOptions) -> None:
        rung = one_of(LADDER.rungs, options.success_mode or LADDER.gate_rung, "rung")
        self._options, self._ladder = options, replace(LADDER, gate_rung=rung)
        self._candidate = open_controller(options)
        self.name = self._candidate.name
        self.notes = []
        if options.public or options.seeds < _SEEDS_FOR_A_VERDICT:
            self.notes.append(
                f"The gate is meant for {_SEEDS_FOR_A_VERDICT} or more held-out seeds."
            )

    def run(self, scenario: str, progress: Progress) -> Grade:
        world = replace(PickupWorld.named(self._options.world, scenario), ladder=self._ladder)
        return run_seeds(world, self._candidate, self._options, progress)

    def details(self, grades: Mapping[str, Grade]) -> dict[str, Any]:
        ((scenario, grade),) = grades.items()
        return {
            "scenario": scenario,
            "controller": self.name,
            "step_seconds_p99": grade.step_seconds_p99,
            **grade.to_dict(),
        }
