"""Exports, read back by MuJoCo or by Python, against the twin that they came from."""

import json
import os
import re
import runpy
import subprocess
import sys
from dataclasses import make_dataclass, replace
from types import SimpleNamespace
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT
from support.twins import SERVO, STICKY, make_twin, waves

from truetwin.commands.export.function import export
from truetwin.errors import OutputError, TwinError
from truetwin.logs.identify import open_robot
from truetwin.robots.builtin import builtin, without_model
from truetwin.robots.mimics import mimics_of
from truetwin.robots.robot import Robot
from truetwin.robots.selection import driving
from truetwin.twin.engines.plain import position_actuators, replay_plain
from truetwin.twin.export import FORMATS, urdf_shapes
from truetwin.twin.export.native import MARK
from truetwin.twin.store import write_twin

NATIVE = {**STICKY, "torque_limit": {"limit": 1.5}, "zero_offset": {"angle": 0.02}}
DEAD_BAND = {"dead_band": {"half_width": 0.01}}

# All that MJCF can say and URDF cannot say directly, with defaults that must not leak.
AWKWARD = """<mujoco>
  <default><general gear="3" dyntype="filter" ctrlrange="-.1 .1"/><joint damping="5"/></default>
  <asset><mesh name="wedge" scale="1 2 1" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .2"/></asset>
  <worldbody><geom type="plane" size="1 1 1"/>
    <body name="cube" pos="1 0 .1"><freejoint/><geom size=".02"/></body>
    <body name="swing" pos=".1 .2 .8" euler="10 90 30">
      <joint name="swing" pos=".05 0 .02" axis="1 2 0" ref="20" range="-60 100"/>
      <geom type="capsule" fromto="0 0 0 .2 0 .1" size=".02"/>
      <body pos=".2 0 .1" euler="0 -90 0">
        <joint name="reach" type="slide" axis="0 1 1" ref=".05" range="-.1 .2"/>
        <joint name="roll" pos="0 .03 0" axis="1 0 0" ref="-45" actuatorfrcrange="-.01 .01"/>
        <joint name="tilt" pos=".02 0 .01" axis="0 1 0" range="-50 50"/>
        <geom type="mesh" mesh="wedge" pos=".01 .02 0" euler="20 0 40"/>
        <geom type="ellipsoid" size=".01 .02 .03" pos=".1 0 0"/>
        <body name="hand" pos=".1 0 0" euler="5 6 7"><site name="tcp" pos="0 .01 .05"/>
          <geom type="box" size=".01 .02 .03"/>
          <body name="thumb" pos="0 .05 0"><joint name="follower" ref="10"/>
            <geom type="cylinder" size=".01 .02" pos=".02 0 0"/></body>
        </body></body></body></worldbody>
  <equality><joint joint1="tilt" joint2="follower" polycoef=".1 -2"/></equality>
  <actuator><general name="motor" joint="tilt"/><general name="spare" joint="follower"/></actuator>
  <sensor><actuatorfrc actuator="motor"/><actuatorfrc actuator="spare"/></sensor>
  <keyframe><key name="home" ctrl="9 9" act="1 1"/></keyframe></mujoco>"""

ROBOTS = {
    "so101": lambda: builtin("so101"),
    "panda": lambda: builtin("panda"),
    "two arms": lambda: builtin("so101", ("left_", "right_")),
    "model-free": lambda: without_model(["turn", "push"], [False, True]),
    "awkward": lambda: Robot("awkward", AWKWARD, ("swing", "reach", "roll", "tilt"), ("tcp",)),
}


def loaded(twin, path, to):
    export(twin, path, to=to)
    return mujoco.MjModel.from_xml_path(str(path))


def posed(model, joints, pose):
    """Return the data at a pose, and the joints' mass matrix without armature."""
    data, mass = mujoco.MjData(model), np.empty((model.nv, model.nv))
    data.qpos[[model.joint(name).qposadr[0] for name in joints]] = pose
    mujoco.mj_fwdPosition(model, data)
    mujoco.mj_fullM(model, data, mass)
    dofs = [model.joint(name).dofadr[0] for name in joints]
    return data, (mass - np.diag(model.dof_armature))[np.ix_(dofs, dofs)]


@pytest.mark.parametrize("name", ROBOTS)
def test_mjcf_has_one_position_actuator_a_joint_in_order(tmp_path, name):
    twin = make_twin(ROBOTS[name](), NATIVE)
    model = loaded(twin, tmp_path / "twin.xml", "mjcf")
    assert position_actuators(model, twin.joint_names) == list(range(model.nu))
    assert model.na == 0
    assert not model.actuator_ctrllimited.any()
    assert not model.jnt_actfrclimited.any()
    limited = np.isfinite(twin.limits[:, 0])
    np.testing.assert_allclose(model.jnt_range[twin.robot.joint_ids[limited]], twin.limits[limited])
    np.testing.assert_array_equal(model.key_ctrl, model.key_qpos[:, twin.robot.qpos_ids])


@pytest.mark.parametrize("whole_arm", [None, {"gravity_compensation": {"share": 0.9}}])
@pytest.mark.parametrize(("effects", "mae"), [(SERVO, 1e-5), (NATIVE, 3e-4)])
def test_mjcf_moves_like_the_native_part_of_the_twin(tmp_path, effects, mae, whole_arm):
    native = make_twin(every_joint=effects, whole_arm=whole_arm)
    other = {**SERVO, **DEAD_BAND, "servo": {"gain": 40.0}}
    twin = replace(make_twin(every_joint=other), native_effects=native.effects)
    model, episode = loaded(twin, tmp_path / "twin.xml", "mjcf"), waves(twin.robot)
    error = replay_plain(model, twin.joint_names, episode) - native.predict([episode])[0]
    assert np.abs(error).mean() < mae


@pytest.mark.parametrize("name", ROBOTS)
def test_urdf_has_the_models_kinematics_and_masses(tmp_path, name):
    robot = ROBOTS[name]()
    source, model = robot.model, loaded(make_twin(robot), tmp_path / "twin.urdf", "urdf")
    mimics = mimics_of(source, robot.joint_ids.tolist())
    joints = [*robot.joint_names, *(source.joint(joint).name for joint in mimics)]
    assert model.njnt == len(joints)
    for pose in np.random.default_rng(0).uniform(-1, 1, (5, len(joints))):
        (ours, mass), (theirs, wanted) = posed(model, joints, pose), posed(source, joints, pose)
        np.testing.assert_allclose(mass, wanted, atol=3e-6)
        for joint in joints:
            np.testing.assert_allclose(
                ours.joint(joint).xaxis, theirs.joint(joint).xaxis, atol=1e-9
            )
        for tool in robot.tool_sites:
            np.testing.assert_allclose(ours.body(tool).xpos, theirs.site(tool).xpos, atol=1e-9)
            np.testing.assert_allclose(ours.body(tool).xmat, theirs.site(tool).xmat, atol=1e-9)


def test_urdf_mimics_satisfy_the_models_constraint(tmp_path):
    robot = ROBOTS["awkward"]()
    export(make_twin(robot), tmp_path / "twin.urdf", to="urdf")
    mimic = ElementTree.parse(tmp_path / "twin.urdf").find("joint[@name='follower']/mimic").attrib
    follower = 0.3 * float(mimic["multiplier"]) + float(mimic["offset"])
    data, _ = posed(robot.model, [mimic["joint"], "follower"], [0.3, follower])
    assert data.efc_pos[: data.ne] == pytest.approx([0], abs=1e-12)


@pytest.mark.parametrize("stl_faces", [200_000, 0], ids=["stl", "obj"])
def test_urdf_shapes_stand_where_the_models_do(tmp_path, monkeypatch, stl_faces):
    monkeypatch.setattr(urdf_shapes, "MAX_STL_FACES", stl_faces)
    robot = ROBOTS["awkward"]()
    models = robot.model, loaded(make_twin(robot), tmp_path / "twin.urdf", "urdf")
    joints, rng = [*robot.joint_names, "follower"], np.random.default_rng(0)
    datas = [posed(model, joints, np.full(5, 0.1))[0] for model in models]
    arm = np.flatnonzero(robot.model.body_rootid[robot.model.geom_bodyid] > 1)
    for target in np.repeat(datas[0].geom_xpos[arm], 10, axis=0):
        away = Rotation.random(rng=rng).apply([0.3, 0, 0])
        distances = [
            mujoco.mj_ray(model, data, target + away, -away / 0.3, None, False, -1, None)
            for model, data in zip(models, datas, strict=True)
        ]
        assert distances[1] == pytest.approx(distances[0], abs=1e-3)


def test_urdf_angles_survive_a_pitch_near_a_right_angle():
    for miss in (0, 1e-15, 1e-12, 1e-8, 1e-3):
        rotation = Rotation.from_euler("xyz", [0.4, np.pi / 2 - miss, -1.1]).as_matrix()
        urdf_shapes.add_origin(parent := ElementTree.Element("joint"), np.zeros(3), rotation)
        rpy = np.array(parent[0].get("rpy").split(), dtype=float)
        np.testing.assert_allclose(
            Rotation.from_euler("xyz", rpy).as_matrix(), rotation, atol=1e-11
        )


def test_urdf_holds_the_twins_limits_and_tells_the_rest(tmp_path):
    twin = make_twin(elbow_flex={**NATIVE, **DEAD_BAND, "speed_limit": {"speed": 3.0}})
    twin = replace(twin, limits=twin.limits + np.array([-0.1, 0.2]))
    result = export(twin, tmp_path / "twin.urdf", to="urdf")
    root = ElementTree.parse(result.file)
    elbow = root.find("joint[@name='elbow_flex']")
    values = {k: float(v) for tag in ("limit", "dynamics") for k, v in elbow.find(tag).items()}
    assert values == pytest.approx(
        dict(lower=-1.79, upper=1.89, effort=1.5, velocity=3, damping=0.8, friction=0.12)  # noqa: C408
    )
    line = "elbow_flex: gain 15, armature 0.02, delay 0.0234, offset 0.02, derivative_gain 0"
    assert line in result.notes
    assert line in result.file.read_text()
    assert {"servo", "delay", "armature", "zero_offset", "dead_band"} <= set(result.left_out)
    names = [part.get("name") for part in root.findall("link") + root.findall("joint")]
    assert len(set(names)) == len(names)


@pytest.mark.slow
def test_the_makers_meshes_go_with_both_model_formats(shared, tmp_path):
    robot = open_robot(shared / "models/so101/so101_new_calib.urdf")
    twin = make_twin(driving(robot, robot.joint_names))
    export(twin, tmp_path / "twin.xml")
    urdf = loaded(twin, tmp_path / "twin.urdf", "urdf")
    mjcf = mujoco.MjModel.from_xml_path(str(tmp_path / "twin.xml"))
    assert urdf.nmesh == mjcf.nmesh == robot.model.nmesh
    masses = [posed(model, twin.joint_names, np.full(6, 0.3))[1] for model in (urdf, mjcf)]
    np.testing.assert_allclose(*masses, atol=1e-8)


# The fields of Isaac Lab's ActuatorBaseCfg, without those that 3.0 marks for removal.
SHARED_FIELDS = (
    "joint_names_expr stiffness damping armature friction dynamic_friction viscous_friction"
)
LIMIT_FIELDS = {
    "2.3": ("effort_limit", "effort_limit_sim", "velocity_limit_sim"),
    "3.0": ("actuator_effort_limit", "joint_effort_limit", "joint_velocity_limit"),
}


def isaac_module(twin, path, monkeypatch, version="3.0"):
    """Run an export against stand-ins that accept only a version's field names."""
    fields = [(name, object, None) for name in (*SHARED_FIELDS.split(), *LIMIT_FIELDS[version])]
    delays = [("min_delay", int, 0), ("max_delay", int, 0)]
    classes = SimpleNamespace(
        ImplicitActuatorCfg=make_dataclass("Implicit", fields),
        DelayedPDActuatorCfg=make_dataclass("Delayed", fields + delays),
    )
    monkeypatch.setitem(sys.modules, "isaaclab", SimpleNamespace(actuators=classes))
    monkeypatch.setitem(sys.modules, "isaaclab.actuators", classes)
    return SimpleNamespace(**runpy.run_path(str(export(twin, path, to="isaaclab").file)))


@pytest.mark.parametrize("version", LIMIT_FIELDS)
def test_isaaclab_gets_each_value_in_its_versions_field(tmp_path, monkeypatch, version):
    twin = make_twin(elbow_flex=NATIVE)
    module = isaac_module(twin, tmp_path / "cfg.py", monkeypatch, version)
    motor, solver, speed = LIMIT_FIELDS[version]
    groups = module.actuators(0.005)
    assert tuple(groups) == twin.joint_names
    assert vars(groups["elbow_flex"]) == {
        "joint_names_expr": ["elbow_flex"],
        "stiffness": 15,
        "damping": 0,
        "viscous_friction": 0.8,
        "armature": 0.02,
        "friction": 0.12,
        "dynamic_friction": 0.12,
        motor: 1.5,
        solver: 1e9,
        speed: 100,  # None would keep the URDF's
        "min_delay": 5,
        "max_delay": 5,
    }
    assert getattr(groups["gripper"], motor) == 1e9
    assert module.actuators(0.001)["gripper"].max_delay == 21
    assert getattr(module.actuators(0.1, delayed=False)["elbow_flex"], solver) == 1.5
    assert getattr(module.actuators(0.1, delayed=False)["elbow_flex"], speed) == 100
    assert module.OFFSETS["elbow_flex"] == 0.02
    assert "not run in Isaac Sim" in (tmp_path / "cfg.py").read_text()[:1024]


def test_isaaclab_warns_of_a_step_too_long_for_explicit_servos(tmp_path, monkeypatch):
    twin = make_twin(without_model(["a"], [False]), whole_arm=None)
    module = isaac_module(twin, tmp_path / "cfg.py", monkeypatch)
    assert pytest.approx(np.sqrt((0.02 + 1e-4) / 15), rel=0.01) == module.LONGEST_DT
    with pytest.warns(UserWarning, match="unstable"):
        module.actuators(0.05)


@pytest.mark.parametrize("to", ["urdf", "isaaclab"])
def test_gravity_compensation_is_told_where_it_cannot_be_written(to):
    twin = make_twin(builtin("panda"), whole_arm={"gravity_compensation": {"share": 0.98}})
    exported = FORMATS[to](twin, "assets")
    assert any("98% of gravity" in note for note in exported.notes)
    assert "gravity_compensation" in exported.also_left_out


def test_names_stay_text_in_every_format(tmp_path, monkeypatch):
    names = ("a--->b<!--", '"""\'<&>\\', "q[0].*", "épaule $joints {0}", "two\nlines\x01")
    robot = replace(without_model(names, [False] * 5), name='--> """\n' + "x" * 2000)
    twin = make_twin(robot)

    mjcf = loaded(twin, tmp_path / "twin.xml", "mjcf")
    assert tuple(mjcf.joint(k).name for k in range(5)) == names
    urdf = loaded(twin, tmp_path / "twin.urdf", "urdf")
    assert [urdf.joint(k).name for k in range(5)] == [*names[:4], r"two\nlines\x01"]
    assert ElementTree.parse(tmp_path / "twin.urdf").getroot().tag == "robot"
    module = isaac_module(twin, tmp_path / "cfg.py", monkeypatch)
    assert robot.name == module.ROBOT
    for name, group in zip(names, module.actuators(0.005).values(), strict=True):
        assert [n for n in names if re.fullmatch(group.joint_names_expr[0], n)] == [name]
    for file in ("twin.xml", "twin.urdf", "cfg.py"):
        assert MARK.encode() in (tmp_path / file).read_bytes()[:1024]


@pytest.mark.parametrize("to", FORMATS)
def test_force_replaces_only_our_own_file(tmp_path, to):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    export(make_twin(), ours, to=to)
    first = ours.read_text()
    with pytest.raises(OutputError, match="--force"):
        export(make_twin(every_joint=NATIVE), ours, to=to)
    assert ours.read_text() == first
    export(make_twin(every_joint=NATIVE), ours, to=to, force=True)
    assert ours.read_text() != first

    theirs.write_text("<mujoco/>")
    with pytest.raises(OutputError, match="kept"):
        export(make_twin(), theirs, to=to, force=True)
    assert theirs.read_text() == "<mujoco/>"


def test_force_keeps_the_users_files_among_the_meshes(tmp_path):
    twin, folder = make_twin(ROBOTS["awkward"]()), tmp_path / "twin_urdf_assets"
    folder.mkdir()
    (folder / "mine.stl").write_text("mine")
    with pytest.raises(OutputError, match="kept"):
        export(twin, tmp_path / "twin.urdf", to="urdf", force=True)
    assert list(tmp_path.iterdir()) == [folder]

    (folder / "mine.stl").rename(tmp_path / "mine.stl")
    export(twin, tmp_path / "twin.urdf", to="urdf")
    (tmp_path / "mine.stl").rename(folder / "mine.stl")
    export(twin, tmp_path / "twin.urdf", to="urdf", force=True)
    assert (folder / "mine.stl").read_text() == "mine"


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(TwinError, match="mjcf, mjlab, urdf, isaaclab"):
        export(make_twin(), tmp_path / "twin.sdf", to="sdf")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "twin").mkdir()
    write_twin(make_twin(elbow_flex=DEAD_BAND), tmp_path / "twin")


@pytest.mark.slow
@pytest.mark.usefixtures("saved")
def test_the_command_says_what_was_left_out(cli):
    done = cli("export", "twin", "--to", "isaaclab", "--out", "cfg.py", "--json")
    assert json.loads(done.stdout)["left_out"] == ["dead_band"]
    again = cli("export", "twin", "--to", "isaaclab", "--out", "cfg.py")
    assert again.returncode == 2
    assert "--force" in again.stderr


@pytest.mark.usefixtures("saved")
def test_the_manuals_snippets_run(tmp_path, monkeypatch):
    page = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    export("twin", "twin.xml")
    snippets = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(snippets) == 2
    for snippet in snippets:
        exec(snippet, scope := {})
        np.testing.assert_allclose(scope["data"].qpos, 0.3, atol=0.06)


INTEGRATING = {
    **STICKY,
    "quadratic_damping": {"coefficient": 0.2},
    "integral_action": {"gain": 30.0, "most": 0.8, "primed": 0.0},
}


def test_mjcf_has_pid_actuators_and_quadratic_damping(tmp_path):
    twin = make_twin(every_joint=INTEGRATING)
    episode, model = waves(twin.robot), loaded(twin, tmp_path / "twin.xml", "mjcf")
    assert (model.actuator_gaintype == mujoco.mjtGain.mjGAIN_PID).all()
    assert model.nu == len(twin.joint_names)
    plain, (own,) = replay_plain(model, twin.joint_names, episode), twin.predict([episode])
    assert np.abs(plain - own).mean() < 2e-3  # MuJoCo's integral acts a step later.
    for name in ("quadratic_damping", "integral_action"):
        without = make_twin(every_joint={k: v for k, v in INTEGRATING.items() if k != name})
        assert np.abs(plain - without.predict([episode])[0]).mean() > 5e-3


IN_OLD_MUJOCO = """
import mujoco, numpy as np
assert mujoco.__version__.startswith("3.11.")
model = mujoco.MjModel.from_xml_path("twin.xml")
data = mujoco.MjData(model)
data.ctrl[:] = 0.3
mujoco.mj_step(model, data, 40)
np.save("qpos.npy", data.qpos)
"""


@pytest.mark.parametrize("robot", ["so101", "panda"])
def test_the_export_for_mjlab_moves_alike_in_mujoco_3_11(tmp_path, old_mujoco, robot):
    twin = make_twin(builtin(robot), INTEGRATING | {"zero_offset": {"angle": 0.01}})
    assert "integral_action" in export(twin, tmp_path / "twin.xml", to="mjlab").left_out
    environment = os.environ | {"PYTHONPATH": str(old_mujoco)}
    subprocess.run([sys.executable, "-c", IN_OLD_MUJOCO], cwd=tmp_path, env=environment, check=True)
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "twin.xml"))
    data = mujoco.MjData(model)
    data.ctrl[:] = 0.3
    mujoco.mj_step(model, data, 40)
    assert np.load(tmp_path / "qpos.npy") == pytest.approx(data.qpos, abs=1e-3)
