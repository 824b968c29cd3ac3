"""A twin in other people's models, judged by MuJoCo's own kinematics and contacts."""

import copy

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.twins import (
    FOLDED,
    INTO_THE_SHOULDER,
    INTO_THE_TABLE,
    STICKY,
    UPRIGHT,
    eased,
    having_seen,
    make_twin,
)

import truetwin
from truetwin.errors import TwinError
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.files import read_robot
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import upright
from truetwin.robots.rigid_body import tool_positions
from truetwin.robots.selection import driving
from truetwin.tasks.scene.execution import TwinBench
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Item, Tabletop
from truetwin.twin.engines.plain import replay_plain
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.scores import score

SO101 = builtin("so101")
LIMITED = STICKY | {"torque_limit": {"limit": 3.35}}
ZEROS = np.radians([4, -13, 9, 6, -20, 0])
UNFOLDED = FOLDED + np.array([0, 0.1, -0.3, -0.3, 0, 0.2])
PLANE = {"type": mujoco.mjtGeom.mjGEOM_PLANE, "size": [0, 0, 1]}


def scene(*geoms, integrator=mujoco.mjtIntegrator.mjINT_EULER):
    spec = SO101.spec()
    spec.option.integrator = integrator
    for geom in geoms:
        spec.worldbody.add_geom(**geom)
    return spec.compile()


def episode_to(goal, start=UPRIGHT):
    time_s, path = eased(start, goal)
    time_s, path = np.append(time_s, 3.0), np.vstack([path, goal])
    return Episode("move", time_s, path, time_s, path)


def attached(twin, model, episode):
    arm = twin.attach(model := copy.copy(model))
    return arm.replay(mujoco.MjData(model), Timeline.of(episode, model.opt.timestep))


def exported(twin, folder, name="twin.xml"):
    return mujoco.MjModel.from_xml_path(str(truetwin.export(twin, folder / name).file))


def depth_mm(model, pose):
    data = mujoco.MjData(model)
    data.qpos[:6] = pose
    mujoco.mj_forward(model, data)
    return -1000 * min(data.contact.dist, default=0.0)


def tool_of(model, data, qpos=None):
    if qpos is not None:
        data.qpos[:6] = qpos
    mujoco.mj_kinematics(model, data)
    is_site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, "gripperframe") >= 0
    return (data.site if is_site else data.body)("gripperframe").xpos.copy()


@pytest.fixture(scope="module")
def folds():
    return having_seen(make_twin(every_joint=LIMITED), FOLDED)


@pytest.fixture(scope="module")
def shifted():
    angles = {j: {"zero_angle": {"angle": z}} for j, z in zip(SO101_JOINTS, ZEROS, strict=True)}
    return make_twin(every_joint=LIMITED, **angles)


@pytest.mark.parametrize("integrator", ["EULER", "IMPLICITFAST", "RK4"])
def test_the_twin_reaches_where_the_arm_was_seen_and_no_twin_does_without_that(folds, integrator):
    model = scene(PLANE, integrator=getattr(mujoco.mjtIntegrator, f"mjINT_{integrator}"))
    assert depth_mm(model, FOLDED) > 15
    episode = episode_to(FOLDED, UNFOLDED)
    free = folds.predict([episode])[0][-1]
    assert np.abs(attached(folds, model, episode)[-1] - free).max() < 0.005
    blind = make_twin(every_joint=LIMITED)
    assert np.abs(attached(blind, model, episode)[-1] - free).max() > 0.05


def test_it_still_meets_itself_and_the_table_elsewhere(folds):
    for goal, model in ((INTO_THE_SHOULDER, scene()), (INTO_THE_TABLE, scene(PLANE))):
        assert depth_mm(model, goal) > 25
        assert depth_mm(model, attached(folds, model, episode_to(goal))[-1]) < 8


def test_an_obstacle_is_never_excused_nor_a_floor_far_above_the_logs_table(folds):
    start = FOLDED + np.array([0, 0.1, -0.5, -0.5, 0, 0.2])
    tip_m = tool_positions(SO101, FOLDED[None])[0, 0]
    block = {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": [0.04, 0.04, 0.01], "pos": [*tip_m[:2], 0]}
    reached = attached(folds, scene(block), episode_to(FOLDED, start))[-1]
    assert tool_positions(SO101, reached[None])[0, 0, 2] > 0.005

    model, lower = scene(PLANE), having_seen(folds, INTO_THE_TABLE)
    assert depth_mm(model, INTO_THE_TABLE) > 45
    assert depth_mm(model, attached(lower, model, episode_to(INTO_THE_TABLE))[-1]) < 8


def test_a_step_without_relief_is_mujocos_own(folds):
    aside = np.array([1.5, 0, 0, 0, 0, 0])
    model, episode = scene(PLANE), episode_to(INTO_THE_TABLE + aside, UPRIGHT + aside)
    blind = make_twin(every_joint=LIMITED)
    np.testing.assert_allclose(
        attached(folds, model, episode), attached(blind, model, episode), atol=1e-9
    )


def test_the_export_folds_and_keeps_its_other_contacts(folds, tmp_path):
    model, episode = exported(folds, tmp_path), episode_to(FOLDED, UNFOLDED)
    on, off = (replay_plain(model, SO101_JOINTS, episode, contacts=c) for c in (True, False))
    np.testing.assert_allclose(on, off, atol=1e-3)
    reached = replay_plain(model, SO101_JOINTS, episode_to(INTO_THE_SHOULDER), contacts=True)[-1]
    assert depth_mm(scene(), reached) < depth_mm(scene(), INTO_THE_SHOULDER) - 8


def test_a_tasks_physics_folds_and_keeps_its_other_contacts(folds):
    cube = Item("cube", Shape("box", (0.02,) * 3), 0.7, 1000.0)
    table = Tabletop(Gripper(SO101), [cube], [], 1, 0.02, folds.seen)
    far_below = Arrangement(-0.5, [], np.array([upright([1, 0, -0.49], 0)]))

    def reached(goal, start):
        bench = TwinBench(table, folds, far_below, start)
        for command in np.vstack([eased(start, goal)[1], [goal] * 25]):
            bench.step(command)
        return bench.reading

    assert np.abs(reached(FOLDED, UNFOLDED) - FOLDED).max() < 0.04
    blocked = reached(INTO_THE_SHOULDER, UPRIGHT)
    assert depth_mm(scene(), blocked) < depth_mm(scene(), INTO_THE_SHOULDER) - 8


@pytest.mark.slow
def test_a_real_twin_replays_in_the_makers_scene_and_as_an_export(tape_twin, shared, tmp_path):
    twin, options = truetwin.load_twin(tape_twin), truetwin.LogOptions(episodes="40:44")
    episodes = truetwin.read_logs(shared / "data/so101_tape", twin=twin, options=options).episodes

    def mae(run):
        return score(twin.robot, episodes, [run(episode) for episode in episodes]).arm.mae

    model = mujoco.MjModel.from_xml_path(str(shared / "models/so101/scene.xml"))
    assert mae(lambda e: attached(twin, model, e)) < 1.2 * mae(lambda e: twin.predict([e])[0])
    plain = exported(twin, tmp_path)
    on, off = (
        mae(lambda e, own=own: replay_plain(plain, SO101_JOINTS, e, contacts=own))
        for own in (True, False)
    )
    assert on < 1.2 * off

    env = truetwin.TwinEnv(twin, model)
    start, _ = env.reset(seed=0)
    low, high = twin.limits.T
    for _ in range(100):
        observation, *_ = env.step(2 * (UPRIGHT - low) / (high - low) - 1)
    assert (
        np.abs(observation[:5] - UPRIGHT[:5]).max() < 0.08 < np.abs(start[:5] - UPRIGHT[:5]).max()
    )


def test_everything_puts_the_tool_at_the_same_point_for_the_same_readings(shifted, tmp_path):
    model = scene()
    truth = tool_of(model, mujoco.MjData(model), UPRIGHT + ZEROS)
    assert np.linalg.norm(truth - tool_of(model, mujoco.MjData(model), UPRIGHT)) > 0.02
    mjcf, urdf = exported(shifted, tmp_path), exported(shifted, tmp_path, "twin.urdf")
    found = [tool_of(own, mujoco.MjData(own), UPRIGHT) for own in (mjcf, urdf)]
    for own in (model, mjcf):  # An export has the zeros already, and must not get them twice.
        arm, data = shifted.attach(own), mujoco.MjData(own)
        arm.reset(data, UPRIGHT)
        found.append(tool_of(own, data))
        np.testing.assert_allclose(arm.step(data, UPRIGHT), UPRIGHT, atol=1e-3)
    cube = Item("cube", Shape("box", (0.02,) * 3), 0.7, 1000.0)
    table, away = Tabletop(Gripper(SO101), [cube], [], 1, 0.02), np.array([upright([1, 0, 0], 0)])
    bench = TwinBench(table, shifted, Arrangement(0.0, [], away), UPRIGHT + shifted.zeros)
    np.testing.assert_allclose(bench.reading, UPRIGHT, atol=1e-12)
    parts = SafetyCheck(shifted).clearance.parts
    parts.collide(UPRIGHT)
    found += [tool_of(bench.model, bench.data), tool_of(parts.model, parts.data)]
    np.testing.assert_allclose(found, [truth] * len(found), atol=1e-4)


def test_an_export_with_zeros_sags_as_the_twin_does(shifted, tmp_path):
    episode = episode_to(np.zeros(6))
    reached = replay_plain(exported(shifted, tmp_path), SO101_JOINTS, episode)
    assert np.abs(reached - shifted.predict([episode])[0]).mean() < 4e-4


@pytest.mark.slow
@pytest.mark.parametrize("joint", SO101_JOINTS)
@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"ref": np.radians(30)}, r"the zero of {} differs by 30\.0°"),
        ({"ref": np.radians(-1)}, r"the zero of {} differs by 1\.0°"),
        ({"axis": [0, 0, -1]}, "{} moves the other way"),
    ],
)
def test_attach_names_the_joint_that_differs(joint, change, difference):
    spec = SO101.spec()
    for key, value in change.items():
        setattr(spec.joint(joint), key, value)
    model = spec.compile()
    armature = model.dof_armature.copy()
    with pytest.raises(TwinError, match=difference.format(joint)):
        make_twin().attach(model)
    np.testing.assert_array_equal(model.dof_armature, armature)


def test_attach_refuses_a_longer_link_and_a_tilted_axis():
    longer, tilted = SO101.spec(), SO101.spec()
    longer.body("wrist").pos[0] -= 0.01
    tilted.joint("elbow_flex").axis = [0, np.sin(0.1), np.cos(0.1)]
    for spec, difference in ((longer, r"wrist_flex is off by \d"), (tilted, r"elbow_flex.* 5\.7°")):
        with pytest.raises(TwinError, match=difference):
            make_twin().attach(spec.compile())


def reframed():
    """The SO-101 hung elsewhere, with other names, and other frames for all its bodies."""
    model, spec = SO101.model, mujoco.MjSpec()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    turn = Rotation.from_euler("z", 70, degrees=True).as_quat(scalar_first=True)
    parent, above_m = spec.worldbody.add_body(pos=[1, 2, 0.8], quat=turn), np.zeros(3)
    for k in range(6):  # Each frame is parallel to the base's, and slid along its axis.
        body, origin_m = model.jnt_bodyid[k], data.xanchor[k] + 0.03 * data.xaxis[k]
        parent = parent.add_body(pos=origin_m - above_m, mass=model.body_mass[body])
        parent.explicitinertial, parent.ipos = True, data.xipos[body] - origin_m
        parent.inertia = model.body_inertia[body]
        parent.iquat = Rotation.from_matrix(data.ximat[body].reshape(3, 3)).as_quat(
            scalar_first=True
        )
        parent.add_joint(name=f"my/j{k}", axis=data.xaxis[k])
        above_m = origin_m
    return spec.compile()


def test_attach_takes_the_same_arm_in_other_frames_and_names():
    twin = make_twin(whole_arm={"payload": {"mass": 0.3}})
    names, model = {name: f"j{k}" for k, name in enumerate(SO101_JOINTS)}, reframed()
    arm, episode = twin.attach(model, prefix="my/", joints=names), episode_to(np.zeros(6))
    readings = arm.replay(mujoco.MjData(model), Timeline.of(episode, model.opt.timestep))
    assert np.abs(readings - twin.predict([episode])[0]).mean() < 3e-4
    with pytest.raises(TwinError, match="the twin has no 'j0'"):
        twin.attach(reframed(), joints={"j0": "shoulder_pan"})


def test_the_makers_models_attach_but_for_the_one_with_other_zeros(shared):
    folder, twin = shared / "models/so101", make_twin()
    for name in ("so101_new_calib.xml", "so101_new_calib.urdf"):
        assert twin.attach(mujoco.MjModel.from_xml_path(str(folder / name))).joint_names
    with pytest.raises(TwinError, match=r"the zero of shoulder_lift differs by 90"):
        twin.attach(mujoco.MjModel.from_xml_path(str(folder / "so101_old_calib.xml")))


def test_an_arm_attaches_without_its_gripper_to_a_scene_with_another(shared):
    stiff = {
        "servo": {"gain": 900.0},
        "damping": {"coefficient": 60.0},
        "armature": {"inertia": 0.2},
    }
    twin = make_twin(builtin("panda"), stiff, {"gravity_compensation": {"share": 1.0}})
    model = mujoco.MjModel.from_xml_path(str(shared / "models/panda_robotiq/scene.xml"))
    with pytest.raises(TwinError, match="gripper=False"):
        twin.attach(model)
    arm, data = twin.attach(model, gripper=False), mujoco.MjData(model)
    pose = np.array([0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785])
    arm.reset(data, pose)
    data.actuator("fingers_actuator").ctrl = 255
    for _ in range(500):
        readings = arm.step(data, pose + 0.1)
    np.testing.assert_allclose(readings, pose + 0.1, atol=2e-3)
    assert data.joint("right_driver_joint").qpos[0] > 0.75


def test_a_gripper_on_a_tendon_obeys_the_twin_alone(shared):
    file = shared / "models/panda_robotiq/scene.xml"
    robot = driving(read_robot(file), [*(f"joint{k}" for k in range(1, 8)), "right_driver_joint"])
    twin = make_twin(robot, LIMITED, {"gravity_compensation": {"share": 1.0}})
    model = mujoco.MjModel.from_xml_path(str(file))
    arm, data = twin.attach(model), mujoco.MjData(model)
    pose = np.array([0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785, 0.0])
    arm.reset(data, pose)
    for _ in range(300):
        readings = arm.step(data, pose + 0.7 * robot.closing)
    assert readings[7] == pytest.approx(0.7, abs=0.03)
