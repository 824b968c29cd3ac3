"""Which contacts a script may have, phase by phase."""

import itertools
from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.errors import TaskError
from truetwin.robots.poses import upright
from truetwin.tasks.planning.script import Script
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.collisions import (
    FINGERS,
    Allowed,
    Collision,
    CollisionChecker,
    CollisionPhase,
)
from truetwin.tasks.scene.tabletop import FOLDED_SLACK_M, SUPPORT, Arrangement, Tabletop
from truetwin.tasks.task import TaskSpec

_NEARLY_M = 0.003  # Links this close in the demonstration may touch in a plan.


class ContactRules:
    """The rules of one script. They judge its plans, and then what was measured.

    `folded` marks the samples of the script at which the model touches itself. `folds` are
    those of `seen_folds`.
    """

    def __init__(
        self,
        script: Script,
        scene: Tabletop,
        checker: CollisionChecker,
        task: TaskSpec,
        folds: Sequence[Allowed],
    ) -> None:
        self._checker, depth_m = checker, task.acceptance.contact_depth_m
        hand = [checker.links[body] for body in scene.gripper.bodies]
        always = [Allowed(*pair, np.inf) for pair in itertools.combinations(hand, 2)]
        names = [item.name for item in scene.items]
        always += [
            Allowed(names[s.item], names[s.onto], depth_m)
            for s in script.steps
            if s.onto is not None
        ]
        at_rest, self.folded = _rest_contacts(script, scene, checker, depth_m)

        self._allowed: list[dict[str, list[Allowed]]] = []
        for step in script.steps:
            held, phases = names[step.item], {}
            for phase in step.events.phases():
                standing = [
                    name
                    for name in names
                    if name != held or phase != "transport" or not step.skill.lifts
                ]
                phases[phase] = [
                    *always,
                    *(Allowed(name, SUPPORT, depth_m) for name in standing),
                    *([] if phase == "approach" else [Allowed(FINGERS, held, depth_m)]),
                    *([*at_rest, *folds] if phase in ("approach", "retract") else []),
                    *[Allowed(held, SUPPORT, np.inf)]
                    * (step.skill.falls and phase in ("release", "retract")),
                    *(
                        Allowed(*c.between, c.depth_m)
                        for c in task.allowed_contacts
                        if phase in c.phases
                    ),
                ]
            self._allowed.append(phases)

    def first_collision(
        self, qpos: Floats, arrangement: Arrangement, events: Sequence[Events]
    ) -> Collision | None:
        """Check the scene's (samples, nq). The last phase runs on to the last sample."""
        return self.collisions(qpos, arrangement, events, 0.0)[0]

    def collisions(
        self, qpos: Floats, arrangement: Arrangement, events: Sequence[Events], room_m: float
    ) -> tuple[Collision | None, Collision | None]:
        """Also return the first time that the arm comes within `room_m` of a collision."""
        starts = [
            (name, first, allowed[name])
            for at, allowed in zip(events, self._allowed, strict=True)
            for name, (first, _) in at.phases().items()
            if first < at.end
        ]
        stops = [*(first for _, first, _ in starts[1:]), len(qpos)]
        phases = [
            CollisionPhase(name, first, stop, allowed)
            for (name, first, allowed), stop in zip(starts, stops, strict=True)
        ]
        return self._checker.collisions(qpos, arrangement, phases, room_m)


def check_contacts(task: TaskSpec, checker: CollisionChecker) -> None:
    """Refuse an allowed contact with something that is not in the scene."""
    known = [FINGERS, *checker.names[1:]]
    for name in (name for contact in task.allowed_contacts for name in contact.between):
        if name not in known:
            raise TaskError(f"allowed_contacts names {name!r}. Choose from {', '.join(known)}.")


def seen_folds(poses: Floats, scene: Tabletop, checker: CollisionChecker) -> list[Allowed]:
    """Return the links that overlap in the model in any pose in which the real arm was seen."""
    far = scene.parked(-10.0)
    qpos = scene.qpos(poses, np.tile(far, (len(poses), 1, 1, 1)))
    _, pairs, depths_m = checker.contacts(qpos, Arrangement(-20.0, [], far))
    deepest_m: dict[tuple[str, str], float] = {}
    for (a, b), depth_m in zip(pairs.tolist(), depths_m.tolist(), strict=True):
        if b < len(checker.links):
            pair = checker.names[a], checker.names[b]
            deepest_m[pair] = max(deepest_m.get(pair, 0.0), depth_m)
    return [Allowed(*pair, depth_m + FOLDED_SLACK_M) for pair, depth_m in deepest_m.items()]


def _rest_contacts(
    script: Script, scene: Tabletop, checker: CollisionChecker, depth_m: float
) -> tuple[list[Allowed], Bools]:
    """Return the model's overlaps where the real arm rested or folded, and when it folded."""
    first, last = script.steps[0].events, script.steps[-1].events
    rows = np.r_[: first.close, last.retract : last.end + 1]
    path, hand = script.path[rows], scene.gripper.bodies
    away = np.array([upright([10 + k, 0, 10], 0) for k in range(len(scene.items))])
    qpos = scene.qpos(path, np.tile(away, (len(path), 1, 1, 1)))
    samples, pairs, depths_m = checker.contacts(
        qpos, Arrangement(script.table_m, [], away), _NEARLY_M
    )
    support, resting = checker.names.index(SUPPORT), np.isin(samples, [0, len(path) - 1])
    deepest_m: dict[tuple[int, int], float] = {}
    for (a, b), overlap_m, rests in zip(pairs.tolist(), depths_m.tolist(), resting, strict=True):
        if b < len(checker.links) or (b == support and rests and overlap_m > 0):
            deepest_m[a, b] = max(deepest_m.get((a, b), 0.0), overlap_m)
    names, itself = checker.names, (pairs[:, 1] < len(checker.links)) & ~np.isin(pairs[:, 0], hand)
    allowed = [
        Allowed(names[a], names[b], seen_m + (depth_m if b == support else FOLDED_SLACK_M))
        for (a, b), seen_m in deepest_m.items()
    ]
    return allowed, np.isin(np.arange(len(script.path)), rows[samples[itself]])
