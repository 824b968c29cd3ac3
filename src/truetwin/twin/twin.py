"""The twin of one arm."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.belief import Belief
from truetwin.core.workers.threads import Threads
from truetwin.errors import TwinError
from truetwin.logs.recording import Channel, Episode, Recording
from truetwin.robots.reach import travel_of
from truetwin.robots.rigid_body import tool_positions
from truetwin.robots.robot import Robot, compile_spec
from truetwin.robots.zeros import with_zeros
from truetwin.twin.bands import rivals, signs_of_difficulty
from truetwin.twin.effect import Effect, to_effects, to_settings
from truetwin.twin.engines.kernel.layout import Settings
from truetwin.twin.engines.runner import AttachedTwin, drive_of
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.engines.simulator import KernelSimulator
from truetwin.twin.engines.timeline import STEP_S, Timeline
from truetwin.twin.envelope import Envelope
from truetwin.twin.mechanisms import library
from truetwin.twin.schema import FittedEpisode
from truetwin.twin.scores import HeldOutScores, Stretch
from truetwin.twin.tuning import SettingsGroup, tuned_values
from truetwin.twin.uncertainty import Interval, Uncertainty
from truetwin.twin.unmodelled import scattered, with_room
from truetwin.vision.camera import Camera, Rig

Engine = Literal["kernel", "mujoco"]

_ENSEMBLE = 16  # The third of these from either end lies one standard deviation out.
_NEAR_SURFACE_M = 0.015


@dataclass(frozen=True, eq=False)
class Twin:
    """Rigid-body physics, plus the mechanisms that it leaves out. All values are SI."""

    robot: Robot
    effects: tuple[Effect, ...] = field(repr=False)
    limits: Floats = field(repr=False)  # (joints, 2) the model's, widened to what the log showed
    channels: tuple[Channel, ...] = field(default=(), repr=False)  # the log's names and units
    native_effects: tuple[Effect, ...] = field(default=(), repr=False)  # refitted for exports
    validation: HeldOutScores | None = field(default=None, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    step_s: float = STEP_S
    envelope: Envelope | None = field(default=None, repr=False)
    uncertainty: Uncertainty | None = field(default=None, repr=False)
    unexplained: tuple[Stretch, ...] = field(default=(), repr=False)
    rig: Rig | None = field(default=None, repr=False)  # what the logs' video showed
    groups: tuple[SettingsGroup, ...] = field(default=(), repr=False)  # the twin's own first
    fitted_episodes: tuple[FittedEpisode, ...] = field(default=(), repr=False)

    @property
    def joint_names(self) -> tuple[str, ...]:
        """The joints, in the order of every array that the twin takes or gives."""
        return self.robot.joint_names

    @property
    def travel(self) -> Floats:
        """Each joint's scale of motion: a radian, or for a slide its range, from 1 to 30 cm."""
        return travel_of(self.robot.slides, self.limits)

    @property
    def zeros(self) -> Floats:
        """Each link's position in the model when its encoder reads zero."""
        shifting = [effect for effect in self.effects if effect.mechanism.fills("zero")]
        return np.array([drive_of(shifting, n, self.step_s).zero for n in self.joint_names])

    @property
    def cameras(self) -> dict[str, Camera]:
        """The cameras that the logs' video determined, each where it last stood."""
        return self.rig.latest() if self.rig else {}

    @cached_property
    def geometry(self) -> Robot:
        """The robot with the twin's zeros, so that its joints' positions are readings."""
        return with_zeros(self.robot, self.zeros)

    @property
    def seen(self) -> Floats:
        """Readings, (poses, joints), that show where the real arm can be."""
        return self.envelope.seen if self.envelope else np.empty((0, len(self.joint_names)))

    @property
    def gains(self) -> Floats:
        """The gain of each joint's servo."""
        values = self.parameters
        return np.array([values[f"{name}.servo.gain"] for name in self.joint_names])

    @property
    def parameters(self) -> dict[str, float]:
        """Every value, by names such as "elbow_flex.servo.gain"."""
        return {
            effect.label(key): value
            for effect in self.effects
            for key, value in effect.values.items()
        }

    @property
    def intervals(self) -> dict[str, Interval]:
        """The 95% interval of each fitted parameter."""
        names, belief = self._belief
        rows = zip(names, belief.intervals().tolist(), belief.determined.tolist(), strict=True)
        return {name: Interval(low, high, sure) for name, (low, high), sure in rows}

    @property
    def stopped(self) -> set[str]:
        """The parameters whose value is only a bound of the fit's search."""
        if self.uncertainty is None:
            return set()
        names, belief = self._belief
        return set(itertools.compress(names, belief.stopped))

    def knows_scale(self, joint: str | None) -> bool:
        """Tell whether gravity has measured a joint's torques, rather than only their ratios."""
        if joint is None:
            return True
        return self.robot.has_geometry and self.intervals[f"{joint}.servo.gain"].determined

    def draws(self, count: int, seed: int = 0) -> dict[str, Floats]:
        """Return joint draws of the fitted parameters from the belief, each (count,)."""
        names, belief = self._belief
        return dict(zip(names, belief.draws(count, np.random.default_rng(seed)).T, strict=True))

    def samples(self, count: int, seed: int = 0) -> dict[str, Floats]:
        """Return every parameter of arms that the real one might be, each (count,).

        They are `draws`, spread further by what no mechanism models.
        """
        drawn = self.draws(count, seed)
        assert self.uncertainty is not None
        values = {
            e.label(key): drawn.get(e.label(key), np.full(count, own))
            for e in self.sampled_effects
            for key, own in e.values.items()
        }
        top_speed = self.envelope.top_speed if self.envelope else self.travel
        rng = np.random.default_rng([seed, 1])
        return scattered(values, self.joint_names, self.uncertainty.miss, top_speed, rng)

    def sample(self, seed: int) -> "Twin":
        """Return an arm that the real one might be, for domain randomisation."""
        return self.with_parameters(
            {name: float(x[0]) for name, x in self.samples(1, seed).items()}
        )

    @cached_property
    def sampled_effects(self) -> tuple[Effect, ...]:
        """The effects whose parameters `samples` gives."""
        return with_room(self.effects, self.joint_names)

    def with_parameters(self, values: Mapping[str, float]) -> "Twin":
        """Return the twin with other values, such as one of `samples`."""
        effects = tuple(
            replace(e, values={key: values.get(e.label(key), own) for key, own in e.values.items()})
            for e in self.sampled_effects
        )
        return replace(self, effects=effects, native_effects=(), validation=None)

    def in_group(self, index: int) -> "Twin":
        """Return the twin with the servo settings of one of its `groups`."""
        if not 0 <= index <= (last := max(len(self.groups) - 1, 0)):
            raise TwinError(f"There is no group {index}. This twin's are numbered 0 to {last}.")
        if not index:
            return self
        known = {effect.site(self.robot): effect for effect in self.effects}
        values = tuned_values(to_settings(self.effects, self.robot), self.groups[index].tuning)
        effects = tuple(
            replace(known.get(e.site(self.robot), replace(e, assumed=True)), values=e.values)
            for e in to_effects(values, self.robot)
        )
        return replace(self, effects=effects, native_effects=(), validation=None, groups=())

    def rezeroed(self, shifts: Mapping[str, float]) -> "Twin":
        """Return the twin with these angles added to its joints' zeros."""
        mechanism, left = library()["zero_angle"], {j: by for j, by in shifts.items() if by}
        if not left:
            return self

        def shifted(effects: tuple[Effect, ...]) -> tuple[Effect, ...]:
            own = {e.joint: e for e in effects if e.mechanism is mechanism}
            kept = [
                replace(e, values={"angle": e.values["angle"] + left.get(e.joint or "", 0.0)})
                if e.mechanism is mechanism
                else e
                for e in effects
            ]
            new = [Effect(mechanism, j, {"angle": by}) for j, by in left.items() if j not in own]
            return (*kept, *new)

        native = self.native_effects and shifted(self.native_effects)
        return replace(self, effects=shifted(self.effects), native_effects=native)

    def predict(
        self,
        episodes: Recording | Sequence[Episode],
        *,
        engine: Engine = "kernel",
        workers: int | None = None,
    ) -> list[Floats]:
        """Predict each episode, (frames, joints), from its commands and its first state alone."""
        episodes = self._checked(episodes)
        if engine == "mujoco":
            return [self._predict_in_mujoco(episode) for episode in episodes]
        if engine != "kernel":
            raise TwinError(f"The engine is 'kernel' or 'mujoco', not {engine!r}.")
        settings = to_settings(self.effects, self.robot)
        predictions = self.roll_out(settings, episodes, lambda x: x[:, :, 0].astype(float), workers)
        for episode, prediction in zip(episodes, predictions, strict=True):
            if not np.isfinite(prediction).all():
                raise TwinError(
                    f"The twin became unstable in episode {episode.name}. Check the commands'"
                    " units, and any values that were edited in twin.json."
                )
            # The kernel rounds to float32. A joint that sticks must still read as it began.
            prediction += episode.position[0] - prediction[0]
        return predictions

    def bands(self, episodes: Recording | Sequence[Episode]) -> list[Floats]:
        """Return the half-width of the 90% band around each episode's prediction."""
        signs = self.difficulty(self._checked(episodes))
        assert self.uncertainty is not None
        return [np.sum(own * self.uncertainty.band_weights, axis=-1) for own in signs]

    def attach(
        self,
        model: mujoco.MjModel,
        *,
        prefix: str = "",
        joints: Mapping[str, str] | None = None,
        gripper: bool = True,
    ) -> AttachedTwin:
        """Make the arm in your own MuJoCo model move like the twin. The model is changed.

        Its joints are found by name, after `prefix`. `joints` maps the twin's names to the model's
        where they differ. Without `gripper`, only the arm's joints are driven. Mechanisms that
        stand for the surroundings are left out, because your scene has its own.
        """
        kept = self.robot.arm_joints | gripper
        arm = self.find_in(model, prefix, joints, gripper)
        effects = [effect for effect in self.effects if not effect.mechanism.scene]
        overlaps = (
            arm.overlaps((self.seen + self.zeros)[:, kept]) if arm.robot.has_geometry else None
        )
        return AttachedTwin(arm, effects, self.limits[kept], self.step_s, overlaps)

    def find_in(
        self, model: mujoco.MjModel, prefix: str, joints: Mapping[str, str] | None, gripper: bool
    ) -> SceneArm:
        """Look the arm up in a model, as `attach` does, and change nothing."""
        if unknown := [name for name in joints or {} if name not in self.joint_names]:
            raise TwinError(
                f"joints= maps the twin's names to the scene's, and the twin has no {unknown[0]!r}."
                f" Its joints are {', '.join(self.joint_names)}."
            )
        kept = self.robot.arm_joints | gripper
        robot = self.robot if kept.all() else self._without_gripper
        names = {name: prefix + (joints or {}).get(name, name) for name in robot.joint_names}
        return SceneArm.find(model, robot, names, self.zeros[kept])

    def alone(self) -> tuple[AttachedTwin, mujoco.MjData]:
        """Return the twin in MuJoCo as `predict` has it: all its mechanisms, and no contacts."""
        spec = self.robot.spec()
        spec.option.timestep = self.step_s
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        arm = SceneArm.built_on(compile_spec(spec, self.robot.name), self.robot)
        return AttachedTwin(arm, self.effects, self.limits, self.step_s), mujoco.MjData(arm.model)

    def roll_out(
        self,
        settings: Settings,
        episodes: Sequence[Episode],
        reduce: Callable[[Floats], Floats],
        workers: int | None = None,
    ) -> list[Floats]:
        """Run candidates on the kernel, and reduce each episode's (frames, joints, candidates)."""
        simulator = self.simulator
        candidates = simulator.kernel.pack(settings)

        def run(episode: Episode) -> Floats:
            inputs = simulator.prepare(Timeline.of(episode, self.step_s))
            return reduce(simulator.kernel.rollout(candidates, inputs))

        with Threads(workers) as threads:
            return threads.map(run, episodes)

    def ensemble(self, count: int, seed: int = 0) -> Settings:
        """Return draws from the belief, as candidates for `roll_out`."""
        drawn = self.draws(count, seed)
        return {
            e.site(self.robot): {key: drawn.get(e.label(key), own) for key, own in e.values.items()}
            for e in self.effects
        }

    def spread(self, episodes: Sequence[Episode]) -> list[Floats]:
        """Return how far the belief's predictions scatter, as a standard deviation."""

        def scatter(readings: Floats) -> Floats:
            # From the inner draws only, so that one wild draw does not count.
            ordered = np.sort(np.nan_to_num(readings, nan=1e3, posinf=1e3, neginf=-1e3), axis=-1)
            return np.asarray((ordered[..., -3] - ordered[..., 2]) / 2, dtype=float)

        return self.roll_out(self.ensemble(_ENSEMBLE), episodes, scatter)

    def difficulty(self, episodes: Sequence[Episode]) -> list[Floats]:
        """Return each episode's `bands.signs_of_difficulty`."""
        height_m = self.parameters.get("arm.surface.height")
        top_speed = self.envelope.top_speed if self.envelope else np.array(np.inf)
        signs = []
        others = [group.tuning for group in self.groups[1:]]
        rivalries = self.roll_out(
            rivals(to_settings(self.effects, self.robot), others), episodes, np.array
        )
        for episode, spread, rivalry in zip(
            episodes, self.spread(episodes), rivalries, strict=True
        ):
            touching = np.zeros(len(spread), dtype=bool)
            if height_m is not None:
                tools = tool_positions(self.geometry, episode.command_at(episode.time_s))
                touching = tools[:, :, 2].min(axis=1) < height_m + _NEAR_SURFACE_M
            signs.append(
                signs_of_difficulty(
                    episode, spread, rivalry, touching, self.robot.arm_joints, top_speed
                )
            )
        return signs

    def _checked(self, episodes: Recording | Sequence[Episode]) -> Sequence[Episode]:
        joints = ", ".join(self.joint_names)
        if isinstance(episodes, Recording):
            if episodes.joint_names != self.joint_names:
                raise TwinError(f"The joints must be {joints}. Use read_logs(path, twin=twin).")
            episodes = episodes.episodes
        for episode in episodes:
            if {episode.position.shape[1], episode.command.shape[1]} != {len(self.joint_names)}:
                raise TwinError(f"Episode {episode.name} needs one column for each of {joints}.")
        return episodes

    @cached_property
    def _belief(self) -> tuple[list[str], Belief]:
        if self.uncertainty is None:
            raise TwinError("This twin has no belief, because it was not made by `fit`.")
        return self.uncertainty.belief(self.parameters)

    @cached_property
    def simulator(self) -> KernelSimulator:
        """The compiled kernel."""
        return KernelSimulator(
            self.robot, self.limits, self.step_s, (e.mechanism for e in self.effects)
        )

    @cached_property
    def _without_gripper(self) -> Robot:
        names = itertools.compress(self.joint_names, self.robot.arm_joints)
        return replace(self.robot, joint_names=tuple(names))

    def _predict_in_mujoco(self, episode: Episode) -> Floats:
        arm, data = self.alone()
        return arm.replay(data, Timeline.of(episode, self.step_s))
