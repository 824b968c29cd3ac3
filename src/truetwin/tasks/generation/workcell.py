"""A task made ready to run: what `expand` records in, and what an environment steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from truetwin.logs.formats.lerobot.schema import IMAGES, Schema
from truetwin.logs.recording import Recording
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.reach import reach_m
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.filming.cameras import pinhole_of
from truetwin.tasks.filming.studio import Studio
from truetwin.tasks.generation.arms import Arms
from truetwin.tasks.generation.features import Features
from truetwin.tasks.planning.contacts import ContactRules, check_contacts, seen_folds
from truetwin.tasks.planning.planner import PathPlanner
from truetwin.tasks.planning.script import Script, write_script
from truetwin.tasks.scene.collisions import CollisionChecker
from truetwin.tasks.scene.scenery import build_scene, poses_seen
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.supplied import Supplied
from truetwin.tasks.task import TaskCamera, TaskSpec
from truetwin.twin.twin import Twin
from truetwin.vision.pictures.looks import Looks


@dataclass(frozen=True, eq=False)
class Brief:
    """All that a worker needs. It reads no file."""

    task: TaskSpec
    twin: Twin
    recording: Recording  # the demonstrations that are used, in the task's order
    sceneries: Mapping[str, Robot]  # by the file's name in the task
    schema: Schema
    cameras: Mapping[str, TaskCamera]  # by feature
    vary_looks: bool
    seed: int
    recovery: float = 0.0  # the share of attempts that are disturbed
    looks: Looks | None = None
    supplied: Supplied = field(default_factory=dict)


class Workcell:
    """`script_of` and `planner_of` take a demonstration's place among those that are used."""

    def __init__(self, brief: Brief) -> None:
        self.brief, self._gripper = brief, Gripper(brief.twin.robot)
        self._seen = poses_seen(brief.twin, brief.recording.episodes)
        self.scene = self.scene_of(brief.task)
        self.script_of, self.planner_of = cache(self._script_of), cache(self._planner_of)
        self._checker = CollisionChecker(self.scene)
        check_contacts(brief.task, self._checker)
        self._folds = seen_folds(self._seen, self.scene, self._checker) if len(self._seen) else []
        first = self.script_of(0)
        carrying = first.path[first.steps[0].events.transport]
        self.arms = Arms(brief.twin, self.scene, brief.recording.channels, carrying)
        self.features = Features(brief.recording, self.scene, brief.schema, self.arms.bounds)

    def scene_of(self, task: TaskSpec) -> Tabletop:
        """Build the scene of the task, or of one that differs from it in its objects."""
        return build_scene(task, self._gripper, self.brief.sceneries, 1 / task.fps, self._seen)

    @cached_property
    def studio(self) -> Studio:
        """The scene with the brief's cameras, by their names."""
        brief, cameras = self.brief, {}
        for key, camera in brief.cameras.items():
            name, video = key.removeprefix(IMAGES), brief.schema.cameras[key]
            size_px = video.width, video.height
            if not brief.looks or name not in brief.looks.cameras:
                # A real camera's frames are stretched to another size. Any other sees more or less.
                camera = camera.model_copy(update={"width": video.width, "height": video.height})
            cameras[name] = pinhole_of(name, camera, self._gripper).resized(size_px)
        return Studio(self.scene, cameras, brief.looks)

    def _script_of(self, which: int) -> Script:
        task = self.brief.task
        number = [k for k, shown in enumerate(task.demonstrations) if shown.use][which]
        seen = Seen(self.brief.recording.episodes[which], self._gripper, self.brief.twin.zeros)
        shown, bundles = task.demonstrations[number], self.brief.supplied.get(seen.episode.name, [])
        return write_script(seen, shown, number, self.scene, task.planning, bundles)

    def _planner_of(self, which: int) -> PathPlanner:
        script, task = self.script_of(which), self.brief.task
        rules = ContactRules(script, self.scene, self._checker, task, self._folds)
        bounds = np.column_stack(self.arms.bounds) + self.brief.twin.zeros[:, None]
        return PathPlanner(
            script, self.scene, rules, task.planning, bounds, _play_m(self.brief.twin)
        )


def _play_m(twin: Twin) -> float:
    """Return about how far the arm's backlash moves the gripper, either way."""
    arm = np.array(twin.joint_names)[twin.robot.arm_joints & ~twin.robot.slides]
    width = sum(twin.parameters.get(f"{joint}.backlash.width", 0.0) for joint in arm)
    return width / 2 * reach_m(twin.robot) / 2  # Half the reach is a usual lever.
