import itertools

import mujoco
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation
from support.twins import make_twin, waves

from truetwin.errors import RobotError
from truetwin.robots import poses
from truetwin.robots.builtin import builtin, without_model
from truetwin.robots.files import read_robot
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.ik import Goals, solve_path
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.retiming import MotionLimits, resample, slowed, stretched
from truetwin.robots.robot import Robot
from truetwin.robots.selection import driving
from truetwin.tasks.scene.acceptance import Acceptance, Events, judge_move
from truetwin.tasks.scene.collisions import FINGERS, Allowed, CollisionChecker, CollisionPhase
from truetwin.tasks.scene.projection import Projector
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import SUPPORT, Arrangement, Item, Obstacle, Tabletop
from truetwin.twin.engines.compiled_runner import CompiledTwin

# A gantry whose two fingers have a motor each, and count their travel in opposite senses.
GANTRY = """
<mujoco><worldbody><body name="x" pos="0 0 0.3"><joint name="x" type="slide" axis="1 0 0"/>
  <geom size="0.01" contype="0" conaffinity="0"/>
  <body name="hand"><joint name="z" type="slide" axis="0 0 1"/><site name="tcp"/>
    <geom type="box" size="0.06 0.02 0.01"/>
    <body name="a" pos="0.005 0 -0.04"><geom type="box" size="0.005 0.01 0.03"/>
      <joint name="finger_a" type="slide" axis="1 0 0" range="0 0.04"/></body>
    <body name="b" pos="-0.005 0 -0.04"><geom type="box" size="0.005 0.01 0.03"/>
      <joint name="finger_b" type="slide" axis="1 0 0" range="-0.04 0"/></body>
</body></body></worldbody></mujoco>"""


def box(name="box", size_m=(0.03, 0.03, 0.03), **more):
    return Item(name, Shape("box", size_m), 0.8, 700.0, **more)


def tool_in_mujoco(gripper, path):
    model, found = gripper.robot.model, []
    data, hand = mujoco.MjData(model), gripper.fingers.hand
    for data.qpos[:] in full_qpos(gripper.robot, path):
        mujoco.mj_kinematics(model, data)
        found.append(poses.pose_of(data.xmat[hand].reshape(3, 3), data.xpos[hand]))
    return np.array(found) @ gripper.T_hand_tool


def test_rotations_agree_with_scipy():
    turns = Rotation.concatenate([Rotation.random(200, rng=0), Rotation.identity()])
    full = poses.pose_of(turns.as_matrix(), np.arange(3.0))
    assert poses.turned(turns.as_rotvec()) == pytest.approx(turns.as_matrix(), abs=1e-12)
    assert poses.turn_of(turns.as_matrix()) == pytest.approx(turns.as_rotvec(), abs=1e-9)
    quats = turns.as_quat(canonical=True, scalar_first=True)
    assert poses.to_vectors(full)[:, 3:] == pytest.approx(quats, abs=1e-12)
    assert poses.from_vectors(poses.to_vectors(full)) == pytest.approx(full, abs=1e-12)
    assert poses.angle_of(turns.as_matrix()) == pytest.approx(turns.magnitude(), abs=1e-9)
    start, end = turns[:2].apply([1, 0, 0])
    least = Rotation.align_vectors(end, start)[0].as_matrix()
    assert poses.turn_onto(start, end) == pytest.approx(least, abs=1e-12)
    assert poses.inverse(full) == pytest.approx(np.linalg.inv(full), abs=1e-12)


@pytest.mark.parametrize("name", ["so101", "panda"])
def test_kinematics_are_mujocos(name):
    gripper = Gripper(builtin(name))
    path, arm = waves(gripper.robot, 0.2).command, gripper.kinematics.joints
    tool, jacobian = gripper.kinematics.linearised(path[:, arm])
    assert tool == pytest.approx(tool_in_mujoco(gripper, path), abs=1e-12)
    for k in arm:
        nudged = tool_in_mujoco(gripper, path + 1e-6 * np.eye(path.shape[1])[k])
        spin = Rotation.from_matrix(nudged[:, :3, :3] @ tool[:, :3, :3].mT).as_rotvec()
        change = np.hstack([(nudged - tool)[:, :3, 3], spin]) / 1e-6
        assert jacobian[:, :, k] == pytest.approx(change, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["so101_new_calib.xml", "so101_new_calib.urdf", "scene.xml"])
def test_pads_found_in_the_makers_meshes_are_where_ours_are(shared, file):
    ours = Gripper(builtin("so101"))
    theirs = Gripper(driving(read_robot(shared / "models/so101" / file), ours.robot.joint_names))
    path, openings = waves(ours.robot, 0.2).command, [0, 0.04, 0.3]
    assert theirs.gap_m(openings) == pytest.approx(ours.gap_m(openings), abs=1e-3)
    assert theirs.poses(path) == pytest.approx(ours.poses(path), abs=1e-3)
    assert theirs.digest != ours.digest


def test_an_arm_without_a_gripper_or_a_model_is_refused():
    for robot in (without_model(["a", "gripper"], [False] * 2), builtin("so101", ("l_", "r_"))):
        with pytest.raises(RobotError, match="one arm with a model"):
            Gripper(robot)


def test_digests_follow_shapes_but_not_names_or_colours():
    gripper = Gripper(builtin("so101"))
    red = Item("c", Shape("box", (0.03,) * 3, color=(1, 0, 0)), 0.2, 100.0)
    scene = Tabletop(gripper, [box("a"), box("b", (0.031, 0.03, 0.03)), red], [], 1, 0.02)
    first, wider, repainted = scene.object_digests
    assert first == repainted != wider


def test_mass_comes_from_the_density_unless_it_is_too_little_or_given():
    items = [box("a"), box("b", least_kg=0.05), box("c", least_kg=0.05, mass_kg=0.002)]
    scene = Tabletop(Gripper(builtin("so101")), items, [], 1, 0.02)
    masses_kg = [scene.model.body_mass[bodies].sum() for bodies in scene.object_bodies]
    assert masses_kg == pytest.approx([700 * 0.03**3, 0.05, 0.002])


def reach_for(gripper, guide, goal, weights, floor_m=-np.inf):
    count, arm = len(guide), gripper.kinematics.joints
    weighted, stiffness = np.zeros((count, 6)), np.full(count, 0.02)
    weighted[-5:], stiffness[0] = weights, 100
    low, high = (np.tile(own, (count, 1)) for own in gripper.robot.limits[arm].T)
    goals = Goals(
        np.tile(goal, (count, 1, 1)), weighted, stiffness, np.full(count, floor_m), low, high
    )
    return solve_path(gripper.kinematics, guide, goals, 0.04, iterations=30)


def test_ik_reaches_a_pose_by_a_smooth_connecting_move():
    gripper = Gripper(builtin("panda"))
    home = np.array([0, -0.3, 0, -2.2, 0, 1.9, 0.8])
    goal = gripper.kinematics.poses(home[None] + [0.5, 0.4, -0.2, 0.3, 0.1, 0.2, -0.6])[0]
    path = reach_for(gripper, np.tile(home, (50, 1)), goal, [1000] * 3 + [100] * 3)
    assert gripper.kinematics.poses(path[-3:]) == pytest.approx(np.tile(goal, (3, 1, 1)), abs=5e-4)
    assert path[0] == pytest.approx(home, abs=1e-3)
    assert np.abs(np.diff(path, axis=0)).max() < 0.03


def test_five_joints_keep_the_position_and_give_up_the_turn_that_counts_least():
    gripper = Gripper(builtin("so101"))
    home = np.array([0, 0.4, 0.0, 1.1, -0.3])
    goal = gripper.kinematics.poses(home[None])[0]
    goal[:3, :3] = (
        Rotation.from_euler("x", 0.3).as_matrix() @ goal[:3, :3]
    )  # out of the arm's plane
    goal[:3, 3] += 0.02
    reached = gripper.kinematics.poses(
        reach_for(gripper, np.tile(home, (30, 1)), goal, [1000] * 3 + [2, 20, 20])
    )[-1]
    pitch, roll, yaw = np.abs(poses.turn_of(goal[:3, :3].T @ reached[:3, :3]))
    assert reached[:3, 3] == pytest.approx(goal[:3, 3], abs=2e-4)
    assert pitch > 0.1
    assert max(roll, yaw) < 0.02


def test_ik_keeps_to_the_floor_and_the_limits():
    gripper = Gripper(builtin("so101"))
    home = np.array([0, 0, 0, 1.2, 0])
    guide = home + np.sin(np.linspace(0, np.pi, 40))[:, None] * [0, 0.5, 0, 0.6, 0]
    start = gripper.kinematics.poses(guide[:1])[0]
    path = reach_for(gripper, guide, start, [1000] * 3 + [0] * 3, floor_m=start[2, 3] - 0.01)
    assert gripper.kinematics.poses(guide)[:, 2, 3].min() < start[2, 3] - 0.04
    assert gripper.kinematics.poses(path)[:, 2, 3].min() > start[2, 3] - 0.011
    assert path[:, 3].max() <= gripper.robot.limits[3, 1] < guide[:, 3].max()


def test_resampling_is_a_cubic_spline():
    path, clock = np.random.default_rng(0).normal(size=(12, 2)), np.linspace(0, 11, 45)
    truth = CubicSpline(np.arange(12), path, bc_type="clamped")(clock)
    assert resample(path, clock) == pytest.approx(truth, abs=1e-6)
    assert np.array_equal(resample(path, np.arange(12.0)), path)


def steps(*stops):
    return np.concatenate(
        [a + (b - a) * poses.ease(np.arange(30) / 30) for a, b in itertools.pairwise(stops)]
        + [stops[-1:]]
    )[:, None]


def test_retiming_scales_only_the_permitted_stretch_and_keeps_its_events():
    clock = stretched(91, 0.02, [(30, 60)], 1.15)
    assert len(clock) == 91 + 5  # 34.5 intervals are rounded up
    assert np.array_equal(clock[:32], np.arange(32))
    assert np.array_equal(clock[-32:], np.arange(59, 91))
    assert (np.diff(clock) > 0).all()


def test_retiming_slows_a_stretch_to_its_limits_but_never_a_protected_one():
    path, limits = steps(0, 0.3, 1.3, 1.0), MotionLimits(np.array([1.2]), np.array([20.0]))
    gentle = resample(path, slowed(path, 0.02, limits, np.arange(90) // 30 == 1))[:, 0]
    assert np.abs(np.diff(path[:, 0])).max() / 0.02 > 2.4
    assert np.abs(np.diff(gentle)).max() / 0.02 <= 1.2
    assert np.abs(np.diff(gentle, 2)).max() / 0.02**2 <= 20
    assert gentle[:25] == pytest.approx(path[:25, 0], abs=1e-4)
    elsewhere = resample(path, slowed(path, 0.02, limits, np.arange(90) < 30))
    assert elsewhere[-55:] == pytest.approx(path[-55:], abs=1e-4)


@pytest.fixture(scope="module")
def gantry():
    gripper = Gripper(Robot("gantry", GANTRY, ("x", "z", "finger_a", "finger_b"), ("tcp",)))
    wall = Obstacle("wall", Shape("box", (0.02, 0.2, 0.2)), poses.upright([0.3, 0, 0.3], 0))
    return Tabletop(gripper, [box()], [wall], 1, 0.02)


def test_independent_fingers_stop_each_at_its_own_contact(gantry):
    side = np.sign(gantry.gripper.poses(np.zeros((1, 4)))[0, 0, 0])
    found = Projector(gantry, 0).close(poses.upright([0.01 * side, 0, 0.01], 0), 1.0)
    assert found == pytest.approx([0.025, -0.005], abs=1e-5)
    assert Projector(gantry, 0).close(poses.upright([0, 0.1, 0.01], 0), 1.0) is None


def test_coupled_fingers_stop_together_at_the_first_contact():
    projector = Projector(Tabletop(Gripper(builtin("panda")), [box()], [], 1, 0.02), 0)
    aside = poses.upright([0.01, 0, 0.01], 0)
    assert projector.close(aside, 1.0) == pytest.approx([0.025], abs=1e-5)
    assert projector.centre(aside, 1.0) == pytest.approx((0.03 / 0.085, -0.01), abs=5e-4)


def test_collisions_are_judged_by_pair_phase_and_depth(gantry):
    checker, resting = CollisionChecker(gantry), poses.upright([0, 0.1, 0.015], 0)
    path = np.zeros((4, 4)) + np.array([0, 0, 0.03, -0.03])
    path[1, 1], path[3, 0] = (
        -0.231,
        0.235,
    )  # the fingers 1 mm into the table; the hand 5 into the wall
    qpos = gantry.qpos(path, np.tile(resting, (4, 1, 1, 1)))

    def first(early=(), late=()):
        phases = [CollisionPhase("early", 0, 2, early), CollisionPhase("late", 2, 4, late)]
        return checker.first_collision(qpos, Arrangement(0.0, [], resting[None]), phases)

    dipping = [Allowed(FINGERS, SUPPORT, 0.002)]
    assert (first().sample, first().pair[1], first(late=dipping).phase) == (1, SUPPORT, "early")
    assert first([Allowed(FINGERS, SUPPORT, 0.0005)]).depth_m == pytest.approx(0.001)
    assert str(first(dipping)) == "hand is 5.0 mm into wall during late"
    assert first(dipping, [Allowed("wall", "hand", 0.006)]) is None


@pytest.mark.parametrize(
    ("samples", "shift", "turn", "reasons"),
    [
        (slice(0, 0), 0, 0, []),
        (slice(4, 5), [0, 0, -0.016], 0, ["slip"]),
        (slice(4, 5), 0, [0.15, 0, 0], ["slip"]),
        (slice(2, 6), [0.03, 0, 0], 0, ["grasp"]),
        (slice(3, 4), [0, 0, -0.012], 0, ["lift"]),
        (slice(6, 8), [0.026, 0, 0], 0, ["placement"]),
        (slice(6, 8), [0, 0, -0.011], 0, ["placement"]),
        (slice(6, 8), 0, [0, 0, 0.2], ["yaw"]),
        (slice(6, 8), 0, [0, 1.57, 0], ["toppled"]),
        (slice(7, 8), [0, 0.004, 0], 0, ["drift"]),
    ],
)
def test_each_limit_gives_its_own_reason(samples, shift, turn, reasons):
    way = [(0, 0), (0, 0), (0, 0), (0, 0.04), (0.1, 0.04), (0.1, 0), (0.1, 0), (0.1, 0)]
    tool = np.array([poses.upright([x, 0, z], 0) for x, z in way])
    item = tool.copy()
    item[samples] = item[samples] @ poses.pose_of(poses.turned(np.zeros(3) + turn), shift)
    limits = Acceptance(placement_yaw_deg=10)
    _, faults = judge_move(limits, tool, item, tool[-1], Events(*range(8)), np.eye(4))
    assert [fault.reason for fault in faults] == reasons


@pytest.mark.parametrize("name", ["so101", "panda"])
def test_the_compiled_runner_moves_as_the_plain_one_also_in_contact(name):
    robot, scale = builtin(name), 1 if name == "so101" else 30
    twin = make_twin(
        robot,
        {
            "servo": {"gain": 15.0 * scale},
            "damping": {"coefficient": 0.8 * scale},
            "armature": {"inertia": 0.02 * scale},
            "delay": {"time": 0.0234},
            "dry_friction": {"threshold": 0.05},
            "load_friction": {"motor_share": 0.1, "load_share": 0.2},
            "speed_limit": {"speed": 1.0},
            "backlash": {"width": 0.004},
            "drift": {"rate": 0.002, "settling_time": 20.0},
        },
        {"payload": {"mass": 0.05}, "gravity_compensation": {"share": 0.8}},
    )
    commands = waves(robot, 3.0, 25.0).command
    heights_m = Gripper(robot).poses(commands)[:, 2, 3]
    commands = commands[np.argmax(heights_m) % 40 :]
    spec = robot.spec()
    spec.option.timestep = 0.004
    height_m = np.quantile(Gripper(robot).poses(commands)[:, 2, 3], 0.2)
    spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_BOX, size=[2, 2, 0.1], pos=[2.13, 0, height_m - 0.1]
    )
    runs, touched = [], False
    for compiled in (False, True):
        model = spec.compile()
        data, arm = (
            mujoco.MjData(model),
            CompiledTwin(model, twin, 10) if compiled else twin.attach(model),
        )
        data.qpos = full_qpos(robot, commands[0])
        runs.append([])
        for sent in commands:
            runs[-1].append(
                arm.hold(data, sent) if compiled else [arm.step(data, sent) for _ in range(10)][-1]
            )
            touched |= bool(data.ncon)
    assert touched
    assert np.array(runs[1]) == pytest.approx(np.array(runs[0]), abs=2e-4)
