"""Run one policy through one layout of a task, in the task's environment."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import cv2
import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.core.workers.alarm import Late, within
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import ENVIRONMENT, IMAGES, CameraFeature
from truetwin.logs.formats.lerobot.video import encode_video
from truetwin.robots.poses import apply, inverse
from truetwin.tasks.environment.dealer import Dealer
from truetwin.tasks.environment.opening import OpenedTask, Sizes
from truetwin.tasks.environment.single import Observation, TaskEnv
from truetwin.tasks.generation.workcell import Workcell
from truetwin.tasks.scene.referee import limits_of
from truetwin.twin.twin import Twin
from truetwin.vision.pinhole import TO_OPENCV
from truetwin.worlds.grading.agent import episode_fault
from truetwin.worlds.grading.ladder import EpisodeOutcome
from truetwin.worlds.tryout.entrants import Actor, Entrant
from truetwin.worlds.tryout.mishaps import Mishap, mishap_of

NOMINAL = "nominal"

_MARK_RGB = (11, 107, 203)  # of the cross at each target
_KEPT_UP_S, _BEYOND_THE_LOGS = 0.1, 1.3  # how long a speed must last, and how much higher it is
_VIDEO_FPS = 10
_MOST_VIDEO_CAMERAS = 2  # beside the overview


@dataclass(frozen=True, eq=False)
class Tried:
    """What became of one episode."""

    outcome: EpisodeOutcome
    mishap: Mishap | None
    object_m: tuple[float, float]  # where the first object began
    target_m: tuple[float, float]
    cameras: tuple[str, ...]  # that the policy looked through
    is_too_fast: bool  # The arm moved clearly faster than in any of the twin's logs.
    qpos: Floats | None = field(repr=False)  # of each frame, if it failed


@dataclass(frozen=True, eq=False)
class Turn:
    """An episode to run; or, with what became of it, to film."""

    entrant: int
    scenario: str
    seed: int
    tried: Tried | None = None


class Attempts:
    """A pool's job. `cameras` are those of each entrant."""

    def __init__(
        self,
        opened: OpenedTask,
        entrants: Sequence[Entrant],
        cameras: Sequence[Sizes],
        timeout_s: float,
    ) -> None:
        self._opened, self._entrants, self._timeout_s = opened, entrants, timeout_s
        self._cameras = [tuple(sizes.items()) for sizes in cameras]
        self._cell, self._env = cache(self._new_cell), cache(self._new_env)
        self._actor = lru_cache(maxsize=1)(lambda entrant: entrants[entrant].load())

    def __call__(self, turn: Turn) -> Tried | bytes:
        env = self._env(self._cameras[turn.entrant], turn.scenario)
        if turn.tried:
            return _film(env, turn.seed, turn.tried)
        with redirect_stdout(sys.stderr):  # `--json` has stdout to itself.
            return self._run(env, self._actor(turn.entrant), turn)

    def _run(self, env: TaskEnv, actor: Actor, turn: Turn) -> Tried:
        observation, info = env.reset(seed=turn.seed)
        looked: dict[str, None] = {}
        tool_m, failure, is_over = [info["tool_m"]], None, False
        while not is_over:
            try:
                with within(self._timeout_s):
                    if len(tool_m) == 1:
                        actor.reset(turn.seed)
                    action = _as_numbers(actor.step(_Sight(env, observation, looked)), env)
            except Late:
                failure = f"it hung: no answer within the timeout of {self._timeout_s:g} s"
            except (Exception, SystemExit) as error:
                failure = episode_fault(error, self._entrants[turn.entrant].file)
            if failure:
                break
            observation, _, done, truncated, info = env.step(action)
            tool_m += [] if info["diverged"] else [info["tool_m"]]
            failure, is_over = (
                "the simulation diverged" if info["diverged"] else None,
                done or truncated,
            )

        deal, scene, qpos = env.deal, env.dealer.scene, np.array(env.viewfinder.qpos)
        first, limits, time_s = (
            deal.goals[0],
            env.dealer.brief.task.acceptance,
            (len(qpos) - 1) / env.fps,
        )
        began_m, mishap = _xy(deal.arrangement.objects[first.item]), None
        if failure:
            mishap = Mishap("fault", time_s, began_m, failure)
        elif not info["is_success"]:
            placed = limits_of(limits)["places"].items()
            is_placed = all(info["metrics"][name] <= most for name, most in placed)
            mishap = mishap_of(scene, limits, deal, qpos, np.array(tool_m), is_placed)
        metrics = {} if failure else info["metrics"] | {"time_s": time_s}
        outcome = EpisodeOutcome(turn.seed, metrics, failure)
        return Tried(
            outcome,
            mishap,
            began_m,
            _xy(first.target),
            (*looked,),
            _is_too_fast(deal.twin, qpos, scene.period_s),
            qpos if mishap else None,
        )

    def _new_cell(self, cameras: tuple[tuple[str, tuple[int, int]], ...]) -> Workcell:
        return Workcell(self._opened.filmed(dict(cameras)))

    def _new_env(self, cameras: tuple[tuple[str, tuple[int, int]], ...], scenario: str) -> TaskEnv:
        stress = None if scenario == NOMINAL else scenario
        return _UnrenderedEnv(Dealer(self._cell(cameras), stress, told=False, seconds=None))


class _UnrenderedEnv(TaskEnv):
    """It leaves the pictures to `_Sight`."""

    def pictures(self) -> Observation:
        return {}


class _Sight(Mapping[str, Any]):
    """An observation whose pictures are drawn only if they are read. Most of the cost is theirs."""

    def __init__(self, env: TaskEnv, vectors: Observation, looked: dict[str, None]) -> None:
        self._env, self._values, self._looked = env, vectors, looked
        self._keys = dict.fromkeys([*vectors, *env.dealer.brief.cameras, "task"])
        self._values["task"], self._frame = env.task_description, len(env.viewfinder.qpos) - 1

    def __getitem__(self, key: str) -> Any:
        if key == ENVIRONMENT and self._frame == len(self._env.viewfinder.qpos) - 1:
            self._env.referee.insist(0)  # It has been told its target.
        if key in self._keys and key not in self._values:
            self._looked[name := key.removeprefix(IMAGES)] = None
            self._values[key] = self._env.viewfinder.picture(name, self._frame)
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def _as_numbers(action: Any, env: TaskEnv) -> Floats:
    if isinstance(action, Mapping):  # as a LeRobot robot takes it
        action = [action.get(name, np.nan) for name in env.action_names]
    values = np.squeeze(np.asarray(action, dtype=float))
    if values.shape != (len(env.action_names),) or not np.isfinite(values).all():
        raise TaskError(
            f"its action is not one finite number for each of {', '.join(env.action_names)}"
        )
    return values


def _is_too_fast(twin: Twin, qpos: Floats, period_s: float) -> bool:
    if twin.envelope is None:
        return False
    arm, frames = twin.robot.arm_joints, max(round(_KEPT_UP_S / period_s), 1)
    links = qpos[:, twin.robot.qpos_ids] / twin.travel
    speeds = np.abs(links[frames:] - links[:-frames]) / (frames * period_s)
    seen = np.maximum(twin.envelope.fastest, twin.envelope.top_speed) / twin.travel
    return bool((speeds[:, arm] > _BEYOND_THE_LOGS * seen[arm].max()).any())


def _xy(pose: Floats) -> tuple[float, float]:
    return float(pose[0, 3]), float(pose[1, 3])


def _film(env: TaskEnv, seed: int, tried: Tried) -> bytes:
    """Return an MP4 of the overview, and beside it of what the policy saw."""
    assert tried.qpos is not None
    env.reset(seed=seed)
    env.viewfinder.qpos = list(tried.qpos)
    pinhole = env.dealer.overview.pinhole
    width, height = pinhole.size_px
    targets_m = np.array([goal.target[:3, 3] for goal in env.deal.goals])
    marks = pinhole.pixels(apply(inverse(pinhole.pose @ TO_OPENCV), targets_m)).round().astype(int)

    def frames() -> Iterator[Pixels]:
        for frame in (
            np.arange(0, len(env.viewfinder.qpos), env.fps / _VIDEO_FPS).astype(int).tolist()
        ):
            views = [env.viewfinder.picture(None, frame)]
            for mark in marks.tolist():
                cv2.drawMarker(views[0], mark, _MARK_RGB, cv2.MARKER_CROSS, 9)
            for name in tried.cameras[:_MOST_VIDEO_CAMERAS]:
                seen = env.viewfinder.picture(name, frame)
                views.append(cv2.resize(seen, (width, height), interpolation=cv2.INTER_AREA))
            yield np.hstack(views)

    panes = 1 + len(tried.cameras[:_MOST_VIDEO_CAMERAS])
    return encode_video(frames(), CameraFeature(height, panes * width, "h264"), _VIDEO_FPS).data
