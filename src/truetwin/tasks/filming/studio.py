"""Film an episode from its states."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import mujoco
import numpy as np

from truetwin.core.arrays import Floats, Pixels
from truetwin.logs.recording import Episode
from truetwin.robots.reach import reach_m
from truetwin.robots.robot import Robot
from truetwin.robots.surfaces import geom_surfaces, surfaces
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.vision.clips import frame_times, frames_at
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.fittings import Fittings
from truetwin.vision.pictures.looks import Looks
from truetwin.vision.pictures.painter import Painter
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.pictures.variety import Setup, as_found, varied
from truetwin.vision.pinhole import Pinhole

_PLAIN_REACHES = 3.0  # the radius of a table of which nothing is known


def plain_looks(robot: Robot) -> Looks:
    """Return a bare table at an arm's base."""
    return Looks(TableDisc((0.0, 0.0, 0.0), _PLAIN_REACHES * reach_m(robot)))


def arm_figure(robot: Robot, fittings: Fittings | None = None) -> Figure:
    """Return all that is drawn of an arm alone."""
    model = robot.model
    extra = fittings.surfaces(model) if fittings else ()
    return Figure(model, surfaces(robot, whole=True), model.nbody, extra)


def figure_of(scene: Tabletop, fittings: Fittings | None = None) -> Figure:
    """Return all that is drawn of a scene. The table is part of the background."""
    robot, model = scene.gripper.robot, scene.solid_model
    things = [geom_surfaces(model, [body]) for body in range(robot.model.nbody, model.nbody)]
    shown = [*surfaces(robot, whole=True), *(surface for own in things for surface in own)]
    return Figure(model, shown, robot.model.nbody, fittings.surfaces(model) if fittings else ())


class Studio:
    """A scene with its cameras, by name. Without `looks`, the table and the room are plain."""

    def __init__(
        self, scene: Tabletop, cameras: Mapping[str, Pinhole], looks: Looks | None
    ) -> None:
        self._scene, self.cameras = scene, cameras
        self.looks = looks or plain_looks(scene.gripper.robot)
        self.figure = figure_of(scene, self.looks.fittings)

    def laid(self, arrangement: Arrangement) -> tuple[mujoco.MjData, TableDisc]:
        """Return the scene with its stands and receptacles in place, and its table."""
        data, (x, y, _) = mujoco.MjData(self.figure.model), self.looks.table.middle_m
        self._scene.arrange(data, arrangement)
        return data, replace(self.looks.table, middle_m=(x, y, arrangement.table_m))

    def setups(self, rng: np.random.Generator, vary: bool) -> dict[str, Setup]:
        """Draw how each camera films one episode."""
        if vary:
            return varied(self.looks, self.figure, self.cameras, rng)
        takes = self.looks.current_takes
        take = takes[rng.integers(len(takes))] if takes else None
        return as_found(self.looks, self.figure, self.cameras, take)

    def setups_of(self, episode: str, stood: Mapping[str, Pinhole]) -> dict[str, Setup]:
        """Return how a recorded episode was filmed. `stood` has cameras that were elsewhere."""
        cameras = {**self.cameras, **stood}
        return as_found(self.looks, self.figure, cameras, self.looks.take_like(episode, cameras))

    def film(
        self,
        setup: Setup,
        qpos: Floats,
        arrangement: Arrangement,
        samples: Floats,
        rng: np.random.Generator,
    ) -> Iterator[Pixels]:
        """Yield the frames that are stored with these samples of `qpos`, which may be fractions."""
        data, table = self.laid(arrangement)
        painter = Painter(self.figure, setup, table, rng)
        late = setup.pinhole.late_s / self._scene.period_s
        for at in (samples - late).tolist():
            yield draw_between(painter, data, qpos, at)


def filmed_at(episode: Episode, camera: str, time_s: Floats) -> Iterator[Pixels] | None:
    """Yield the real frame that was stored last before each time, if that camera has any."""
    footage = next((each for each in episode.footage if each.camera == camera), None)
    if footage is None:
        return None
    wanted, counts = np.unique(frames_at(frame_times(episode, footage), time_s), return_counts=True)
    repeats = dict(zip(wanted.tolist(), counts.tolist(), strict=True))
    return (image for frame, image in footage.read(wanted) for _ in range(repeats[frame]))


def draw_between(
    painter: Painter, data: mujoco.MjData, qpos: Floats | Sequence[Floats], at: float
) -> Pixels:
    """Return the frame at a sample of `qpos` that may be a fraction, or beyond either end."""
    at = min(max(at, 0), len(qpos) - 1)
    before, after = qpos[int(at)], qpos[min(int(at) + 1, len(qpos) - 1)]
    data.qpos[:] = before + at % 1 * (after - before)
    return painter.draw(painter.figure.poses(data))
