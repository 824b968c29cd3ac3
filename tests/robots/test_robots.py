"""Built-in robots against their makers' models, and reading a user's model file."""

import shutil
import struct
import zlib

import mujoco
import numpy as np
import pytest
from support.twins import make_twin

from truetwin.commands.export.function import export
from truetwin.errors import RobotError
from truetwin.logs.identify import open_robot
from truetwin.robots.builtin import PANDA_JOINTS, SO101_JOINTS, builtin, recognise, without_model
from truetwin.robots.mimics import mimics_of
from truetwin.robots.selection import driving
from truetwin.twin.store import load_twin, write_twin

PANDA_ARM = PANDA_JOINTS[:7]
INERTIAL = """<inertial><mass value="2"/>
  <inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>"""


def stl(size=0.1):
    corners = np.vstack([np.zeros(3), size * np.eye(3)])
    faces = corners[[[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]]
    rows = (struct.pack("<12fH", 0, 0, 0, *face.ravel(), 0) for face in faces)
    return bytes(80) + struct.pack("<I", 4) + b"".join(rows)


def png():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">2I5B", 1, 1, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(b"\x00\x10\x20\x30")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))


def write(folder, files):
    """Write files, and return the first."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))


def mjcf(body='<joint name="a"/><geom size=".1"/>', rest=""):
    return f'<mujoco>{rest}<worldbody><body name="arm">{body}</body></worldbody></mujoco>'


def urdf(*meshes, inertial=INERTIAL, rest=""):
    shapes = "".join(
        f'<collision><geometry><mesh filename="{mesh}"/></geometry></collision>' for mesh in meshes
    )
    return f"""<robot name="r"><link name="base"/><link name="arm">{inertial}{shapes}</link>
      <joint name="a" type="continuous"><parent link="base"/><child link="arm"/></joint>{rest}
    </robot>"""


def opened(path, joints=None):
    robot = open_robot(path)
    return driving(robot, joints or robot.joint_names)


def physics(model, joints, site, pose):
    """Return the tool's position, the mass matrix without armature, and the gravity torque."""
    data, mass = mujoco.MjData(model), np.empty((model.nv, model.nv))
    dofs = [model.joint(name).dofadr[0] for name in joints]
    data.qpos[[model.joint(name).qposadr[0] for name in joints]] = pose
    mujoco.mj_forward(model, data)
    mujoco.mj_fullM(model, data, mass)
    mass -= np.diag(model.dof_armature)
    return data.site(site).xpos, mass[np.ix_(dofs, dofs)], data.qfrc_bias[dofs]


def assert_same_arm(robot, other, joints, tolerances):
    limits = np.array([robot.model.joint(name).range for name in joints])
    np.testing.assert_allclose([other.model.joint(n).range for n in joints], limits, atol=1e-5)
    for pose in np.random.default_rng(0).uniform(*limits.T, (10, len(joints))):
        ours, theirs = (physics(r.model, joints, r.tool_sites[0], pose) for r in (robot, other))
        for found, wanted, tolerance in zip(ours, theirs, tolerances, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["so101_new_calib.xml", "scene.xml", "so101_new_calib.urdf"])
def test_the_builtin_so101_is_the_makers(shared, file):
    makers = opened(shared / "models/so101" / file)
    assert makers.joint_names == SO101_JOINTS
    assert_same_arm(builtin("so101"), makers, SO101_JOINTS, (1e-5, 1e-6, 1e-5))


@pytest.mark.parametrize("file", ["panda.xml", "scene.xml"])
def test_the_builtin_panda_is_the_published_one_with_its_linkage_welded(shared, file, caplog):
    published = opened(shared / "models/panda_robotiq" / file, PANDA_ARM)
    assert "right_driver_joint" in caplog.text
    assert (published.joint_names, published.tool_sites) == (PANDA_ARM, ("pinch",))
    assert (published.model.nu, published.model.neq, published.model.ntendon) == (7, 0, 0)
    assert_same_arm(builtin("panda"), published, PANDA_ARM, (1e-5, 2e-3, 1e-2))


def test_a_driven_robotiq_counts_as_a_gripper(shared):
    robot = opened(shared / "models/panda_robotiq/panda.xml", [*PANDA_ARM, "right_driver_joint"])
    assert robot.arm_joints.tolist() == [True] * 7 + [False]
    assert (robot.tool_sites, robot.model.nq, robot.model.neq) == (("pinch",), 13, 5)


def test_a_urdf_with_no_tool_frame_gets_a_tool_point(shared):
    robot = opened(shared / "models/so101/so101_old_calib.urdf")
    assert robot.model.site(robot.tool_sites[0]).bodyid == robot.model.joint("wrist_roll").bodyid


def test_a_twin_and_its_export_outlive_the_source_and_a_move(tmp_path, monkeypatch):
    source = write(
        tmp_path / "source",
        {
            "scene.xml": """<mujoco><compiler meshdir="meshes" texturedir="paint"/>
                <include file="parts/arm.xml"/></mujoco>""",
            "parts/arm.xml": mjcf(
                """<joint name="a" range="-90 45"/><geom type="mesh" mesh="link" material="m"/>
                <geom type="mesh" mesh="other"/>""",
                """<asset><mesh file="link.STL"/><mesh name="other" file="big/link.stl"/>
                <texture type="2d" file="wood.png"/><material name="m" texture="wood"/></asset>""",
            ),
            "meshes/link.STL": stl(),
            "meshes/big/link.stl": stl(0.2),
            "paint/wood.png": png(),
        },
    )
    original = mujoco.MjModel.from_xml_path(str(source))
    (tmp_path / "first").mkdir()
    write_twin(make_twin(opened(source)), tmp_path / "first")
    shutil.rmtree(tmp_path / "source")
    twin = load_twin((tmp_path / "first").rename(tmp_path / "second"))
    assert str(tmp_path) not in twin.robot.xml

    export(twin, tmp_path / "out/twin.xml")
    (tmp_path / "out").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "second")
    monkeypatch.chdir(tmp_path)
    refitted = opened("moved/twin.xml")
    for model in (twin.robot.model, mujoco.MjModel.from_xml_path("moved/twin.xml"), refitted.model):
        np.testing.assert_allclose(model.jnt_range, [[-np.pi / 2, np.pi / 4]])
        np.testing.assert_allclose(model.body_mass, original.body_mass)
        np.testing.assert_array_equal(model.tex_data, original.tex_data)


@pytest.mark.parametrize("whole", ["include", "attach"])
def test_a_part_in_another_folder_finds_its_own_files(tmp_path, whole):
    scenes = {
        "include": '<mujoco><include file="arm/arm.xml"/></mujoco>',
        "attach": """<mujoco><compiler angle="radian" meshdir="elsewhere"/>
            <asset><model name="arm" file="arm/arm.xml"/></asset>
            <worldbody><attach model="arm" body="arm" prefix="my_"/></worldbody></mujoco>""",
    }
    arm = mjcf(
        '<joint name="a" range="0 90"/><geom type="mesh" mesh="m" euler="0 30 0"/>',
        '<asset><mesh file="m.stl"/><texture type="2d" file="t.png"/></asset>',
    )
    files = {"s.xml": scenes[whole], "arm/arm.xml": arm, "arm/m.stl": stl(), "arm/t.png": png()}
    path = write(tmp_path / "source", files)
    original, robot = mujoco.MjModel.from_xml_path(str(path)), opened(path)
    shutil.rmtree(path.parent)
    export(make_twin(robot), tmp_path / "twin.xml")
    for model in (robot.model, mujoco.MjModel.from_xml_path(str(tmp_path / "twin.xml"))):
        for field in ("body_mass", "body_ipos", "jnt_range"):
            np.testing.assert_allclose(getattr(model, field), getattr(original, field), atol=1e-9)


def test_package_paths_are_found_and_unreadable_meshes_are_left_out(tmp_path, caplog):
    found = ["package://arm/meshes/a.stl", "package://hand/meshes/a.stl"]
    unreadable = ["package://arm/meshes/gone.stl", "../meshes/b.dae", "../meshes/text.stl"]
    files = {
        "arm/urdf/arm.urdf": urdf(*found, *unreadable),
        "arm/meshes/a.stl": stl(),
        "hand/meshes/a.stl": stl(0.2),
        "arm/meshes/b.dae": "<COLLADA/>",
        "arm/meshes/text.stl": "solid part\n" + "facet normal 0 0 1\n" * 9 + "endsolid part\n",
    }
    robot = opened(write(tmp_path, files))
    assert sorted(robot.assets.values()) == sorted([stl(), stl(0.2)])
    assert (robot.model.ngeom, robot.model.body("arm").mass) == (2, 2)
    assert "3 meshes" in caplog.text


def test_a_fixed_urdf_link_with_no_inertial_weighs_nothing(tmp_path):
    guard = """<link name="guard"><collision><geometry><sphere radius=".2"/></geometry></collision>
      </link><joint name="f" type="fixed"><parent link="arm"/><child link="guard"/></joint>"""
    assert opened(write(tmp_path, {"r.urdf": urdf(rest=guard)})).model.body_mass.sum() == 2


@pytest.mark.parametrize("name", ["ARM.URDF", "arm.mjcf", "arm.xml", "arm"])
def test_the_format_comes_from_the_content(tmp_path, name):
    for content in (urdf(), mjcf()):
        assert opened(write(tmp_path, {name: content})).joint_names == ("a",)
    whole = '<mujoco><include file="part.xml"/></mujoco>'
    assert opened(write(tmp_path, {name: whole, "part.xml": mjcf()})).joint_names == ("a",)


FLOATING = """<link name="world"/>
  <joint name="f" type="floating"><parent link="world"/><child link="base"/></joint>"""
CARRIED = '<geom size=".1"/><body><joint name="a"/><geom size=".1"/></body>'
BAD_MODELS = {
    "empty": ("", "cannot read"),
    "cut short": (mjcf()[:-20], "cannot read"),
    "binary": (bytes(range(256)), "cannot read"),
    "other XML": ("<sdf/>", "neither MJCF nor URDF"),
    "xacro": ('<robot xmlns:xacro="x"><xacro:arm/></robot>', "Run xacro"),
    "misspelt": (mjcf('<joint nam="a"/>'), "nam.*line 1"),
    "no joints": (mjcf('<geom size=".1"/>'), "no named hinge"),
    "massless": (mjcf('<joint name="a"/>'), "mass.*arm"),
    "lost include": (mjcf(rest='<include file="gone.xml"/>'), "gone.xml"),
    "lost texture": (mjcf(rest='<asset><texture file="gone.png"/></asset>'), "gone.png"),
    "mass from a lost mesh": (urdf("gone.stl", inertial=""), "mass of arm from gone.stl"),
    "free base": (mjcf(f"<freejoint/>{CARRIED}"), "fixed base"),
    "ball base": (mjcf(f'<joint type="ball"/>{CARRIED}'), "fixed base"),
    "floating URDF": (
        urdf(rest=FLOATING).replace('"base"/>', f'"base">{INERTIAL}</link>', 1),
        "fixed base",
    ),
}


@pytest.mark.parametrize(("content", "cause"), BAD_MODELS.values(), ids=BAD_MODELS)
def test_a_bad_model_is_refused_with_its_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RobotError, match=cause):
        opened(write(tmp_path, {"robot.xml": content}))
    assert [file.name for file in tmp_path.iterdir()] == ["robot.xml"]


def test_a_path_that_is_no_file_is_refused(tmp_path):
    with pytest.raises(RobotError, match=r"does not exist.*so101"):
        open_robot(tmp_path / "gone.xml")
    with pytest.raises(RobotError, match="not a file"):
        open_robot(tmp_path)


def test_welding_removes_what_refers_to_a_joint_and_keeps_its_namesakes(tmp_path):
    model = """<mujoco><worldbody>
        <body><joint name="a"/><geom size=".1"/><site name="idle"/>
          <body><joint name="idle"/><geom size=".1"/><site name="end"/></body>
          <body><joint name="b" ref="30"/><geom size=".1"/></body>
          <body><joint name="c"/><geom size=".1"/></body></body>
        <body><freejoint name="cube"/><geom size=".1"/></body></worldbody>
      <tendon><fixed><joint joint="idle" coef="1"/></fixed></tendon>
      <equality><joint joint1="c" joint2="b" polycoef="0 3"/>
        <joint joint1="a" joint2="b" polycoef=".1 2"/><connect site1="idle" site2="end"/></equality>
      <actuator><motor name="m" joint="idle"/><motor joint="a"/></actuator>
      <sensor><jointpos joint="idle"/><actuatorfrc actuator="m"/><clock name="clock"/>
        <framepos name="kept" objtype="site" objname="idle"/></sensor>
      <keyframe><key ctrl="1 2"/></keyframe></mujoco>"""
    robot = opened(write(tmp_path, {"r.xml": model}), ["a"])
    model = robot.model
    assert [model.joint(k).name for k in range(model.njnt)] == ["a", "b", "c", "cube"]
    assert [model.sensor(k).name for k in range(model.nsensor)] == ["clock", "kept"]
    assert (model.nu, model.neq, model.ntendon) == (1, 2, 0)
    lines = {j: (m.leader, m.multiplier, m.offset) for j, m in mimics_of(model, [0]).items()}
    assert lines == {
        1: pytest.approx((0, 0.5, np.pi / 6 - 0.05)),
        2: pytest.approx((0, 1.5, -0.15)),
    }


FRANKA = [f"panda_joint{k}" for k in range(1, 8)]


@pytest.mark.parametrize(
    ("keys", "joints"),
    [
        (SO101_JOINTS[::-1], SO101_JOINTS[::-1]),
        (["rotation", "pitch", "elbow", "wrist_pitch", "wrist_roll", "jaw"], SO101_JOINTS),
        ([f"main_{joint}" for joint in SO101_JOINTS], SO101_JOINTS),
        (FRANKA, PANDA_ARM),
        ([*FRANKA, "panda_finger_joint1", "panda_finger_joint2"], [*PANDA_JOINTS, None]),
    ],
)
def test_a_complete_set_of_joints_is_recognised(keys, joints):
    robot, found = recognise(keys)
    assert found == list(joints)
    assert set(found) - {None} <= set(robot.joint_names)


@pytest.mark.parametrize(
    "keys",
    [
        [],
        *(SO101_JOINTS[:k] + SO101_JOINTS[k + 1 :] for k in range(6)),
        [*SO101_JOINTS, "wrist_yaw"],
        [*SO101_JOINTS, "jaw"],
        [*(f"left_{joint}" for joint in SO101_JOINTS), "right_gripper"],
        FRANKA[:6],
        PANDA_JOINTS,  # Many arms number their joints.
    ],
)
def test_a_subset_or_a_superset_is_another_arm(keys):
    assert recognise(keys) is None


@pytest.mark.parametrize(
    ("name", "joints"), [("so101", SO101_JOINTS), ("panda", [*FRANKA, "gripper"])]
)
def test_two_arms_are_two_copies_side_by_side(name, joints):
    both, found = recognise([side + joint for side in ("left_", "right_") for joint in joints])
    one, count = builtin(name), len(joints)
    assert tuple(found) == both.joint_names
    np.testing.assert_array_equal(both.limits, np.tile(one.limits, (2, 1)))
    pose = one.limits.mean(axis=1) + 0.01
    alone = physics(one.model, one.joint_names, one.tool_sites[0], pose)
    right = physics(both.model, both.joint_names[count:], both.tool_sites[1], pose)
    np.testing.assert_allclose(right[1], alone[1], atol=1e-9)
    assert right[0][1] < alone[0][1]


def test_a_panda_without_its_gripper_keeps_the_hands_weight():
    arm = driving(builtin("panda"), PANDA_ARM)
    assert (arm.model.nq, arm.model.nu, arm.model.neq) == (7, 7, 0)
    assert_same_arm(arm, builtin("panda"), PANDA_ARM, (1e-12,) * 3)


def test_the_model_free_robot_has_independent_joints_and_no_geometry():
    robot = without_model(["a", "b"], [False, True])
    assert robot.slides.tolist() == [False, True]
    assert not robot.has_geometry
    assert np.isinf(robot.limits).all()
