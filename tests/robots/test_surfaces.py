"""Surfaces against formulas, MuJoCo's ray casts and the makers' meshes."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.twins import make_twin

from truetwin.robots.builtin import BUILTIN_NAMES, builtin, without_model
from truetwin.robots.files import read_robot
from truetwin.robots.robot import Robot
from truetwin.robots.selection import driving
from truetwin.robots.solids import circle, prism
from truetwin.robots.surfaces import surfaces
from truetwin.robots.zeros import with_zeros
from truetwin.twin.store import load_twin, write_twin

# A tetrahedron whose faces share no vertex, as in many OBJ files.
CORNERS = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0.2, 0], [0, 0, 0.3]])
LOOSE = CORNERS[[0, 2, 1, 0, 1, 3, 0, 3, 2, 1, 2, 3]]
ASSETS = f"""<asset><material name="red" rgba="1 0 0 1"/>
<mesh name="loose" vertex="{" ".join(map(str, LOOSE.ravel()))}" face="0 1 2 3 4 5 6 7 8 9 10 11"/>
</asset>"""
VOLUMES = {
    'type="box" size=".1 .2 .3"': 8 * 0.006,
    'type="sphere" size=".1"': 4 / 3 * np.pi * 0.001,
    'type="ellipsoid" size=".1 .2 .3"': 4 / 3 * np.pi * 0.006,
    'type="cylinder" size=".1 .2"': np.pi * 0.004,
    'type="capsule" size=".1 .2"': np.pi * 0.004 + 4 / 3 * np.pi * 0.001,
    'type="mesh" mesh="loose"': 0.001,
}


def robot_of(geoms):
    body = f'<body><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/><joint name="a"/>{geoms}'
    world = f'<worldbody><geom type="plane" size="1 1 1" pos="0 0 -9"/>{body}</body></worldbody>'
    return Robot("own", f"<mujoco>{ASSETS}{world}</mujoco>", ("a",))


def volume(vertices, faces):
    return np.linalg.det(vertices[faces]).sum() / 6


def is_closed(faces):
    """Tell whether each edge is run along exactly once in each direction."""
    edges = list(zip(faces.ravel(), np.roll(faces, -1, axis=1).ravel(), strict=True))
    return len(set(edges)) == len(edges) and set(edges) == {(b, a) for a, b in edges}


def triangles(parts, body):
    return np.vstack([part.vertices_m[part.faces] for part in parts if part.body == body])


def depths(corners, origins, direction):
    """Return how far each of several parallel rays goes before it meets a triangle's front."""
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    front = np.cross(first, second) @ direction < -1e-14
    inverse = np.linalg.inv(np.stack(np.broadcast_arrays(first, second, -direction), -1)[front])
    u, v, far = np.einsum("tij,rtj->irt", inverse, origins[:, None] - corners[front, 0])
    return np.where((u >= 0) & (v >= 0) & (u + v <= 1), far, np.inf).min(axis=1)


def gaps_m(corners, model, geoms_of, views=24, rays=25):
    """Cast rays at triangles in a body's frame, and have MuJoCo cast them at a model's bodies.

    Return how much farther out the triangles are, where a ray meets both. All of the model's other
    geoms are hidden.
    """
    model.geom_group[~np.isin(model.geom_bodyid, geoms_of)] = 5
    data, rng, gaps = mujoco.MjData(model), np.random.default_rng(0), []
    mujoco.mj_kinematics(model, data)
    place, turn = data.xpos[geoms_of[0]], data.xmat[geoms_of[0]].reshape(3, 3)
    shown = np.array([1, 1, 1, 0, 0, 0], np.uint8)
    for direction in Rotation.random(views, random_state=1).apply([0, 0, 1]):
        origins = rng.uniform(corners.min((0, 1)), corners.max((0, 1)), (rays, 3)) - direction
        for origin, ours in zip(origins, depths(corners, origins, direction), strict=True):
            ray = place + turn @ origin, turn @ direction
            theirs = mujoco.mj_ray(model, data, *ray, shown, 1, -1, np.zeros(1, np.int32))
            if theirs > 0 and np.isfinite(ours):
                gaps.append(theirs - ours)
    assert len(gaps) > views * rays / 5
    return np.array(gaps)


@pytest.mark.parametrize(("geom", "expected"), VOLUMES.items())
def test_a_geom_is_closed_and_has_its_volume_and_place(geom, expected):
    robot = robot_of(f'<geom {geom} pos=".3 .1 -.2" euler="20 40 70"/>')
    [part] = surfaces(robot)
    assert part.body == 1
    assert is_closed(part.faces)
    assert volume(part.vertices_m, part.faces) == pytest.approx(expected, rel=0.025)
    gaps = gaps_m(triangles([part], 1), robot.spec().compile(), [1])
    assert np.median(np.abs(gaps)) < 0.002


def test_visible_geoms_are_taken_and_else_those_that_collide():
    hidden = """<geom size=".1" group="3" rgba="0 0 1 1"/>
        <geom size=".1" rgba="1 1 1 0" contype="0" conaffinity="0"/>"""
    shown = '<geom size=".1" material="red"/><geom size=".1" material="red" rgba="0 1 0 1"/>'
    assert [part.rgb for part in surfaces(robot_of(hidden + shown))] == [(1, 0, 0), (0, 1, 0)]
    assert [part.rgb for part in surfaces(robot_of(hidden))] == [(0, 0, 1)]
    assert surfaces(without_model(["a"], [False])) == []


def test_a_prism_may_be_concave_and_rounded():
    ell = np.array([[0, 0, 0], [4, 0, 0], [4, 2, 0], [2, 2, 1], [2, 4, 0], [0, 4, 0]], float)
    for axis, outline in enumerate([ell, ell[::-1], ell]):
        mesh = prism(outline, axis, (1, 3), (0, 0), 1e-4)
        assert volume(*mesh) == pytest.approx(2 * (13 - np.pi / 4), rel=1e-4)
    disc = prism(circle(2), 2, (-1, 1), (1, 1), 1e-3)
    assert volume(*disc) == pytest.approx(2 * np.pi + np.pi**2 + 4 / 3 * np.pi, rel=2e-3)


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_a_drawings_parts_are_few_closed_and_wound_outwards(name):
    parts = surfaces(builtin(name))
    assert sum(len(part.faces) for part in parts) < 6200
    for part in parts:
        a, b, c = part.vertices_m[part.faces].transpose(1, 0, 2)
        assert is_closed(part.faces)
        assert volume(part.vertices_m, part.faces) > 0
        assert np.linalg.norm(np.cross(b - a, c - a), axis=1).min() > 1e-13


@pytest.mark.parametrize("name", BUILTIN_NAMES)
@pytest.mark.parametrize("prefixes", [("",), ("left_", "right_")])
def test_a_builtin_keeps_its_drawing_when_shifted_welded_and_stored(tmp_path, name, prefixes):
    one, robot = builtin(name), builtin(name, prefixes)
    robot = with_zeros(robot, np.full(len(robot.joint_names), 0.01))
    robot = driving(robot, robot.joint_names[:-1])
    write_twin(make_twin(robot), tmp_path)
    robot = load_twin(tmp_path).robot
    assert [(robot.model.body(p.body).name, len(p.faces)) for p in surfaces(robot)] == [
        (prefix + one.model.body(p.body).name, len(p.faces))
        for prefix in prefixes
        for p in surfaces(one)
    ]


@pytest.mark.parametrize(
    "edit", [("0.0435 0.0555", "0.05 0.0555"), ("-0.1349", "-0.15"), ('"wrist"', '"carpus"')]
)
def test_a_users_model_with_a_builtins_name_keeps_its_own_geoms(edit):
    robot = replace(builtin("so101"), xml=builtin("so101").xml.replace(*edit))
    assert [len(part.faces) for part in surfaces(robot)] == [12] * robot.model.ngeom


def test_a_users_meshes_are_where_mujoco_has_them(shared):
    robot = replace(read_robot(shared / "models/so101/so101_new_calib.xml"), name="so101")
    jaw = robot.model.nbody - 1
    gaps = gaps_m(triangles(surfaces(robot), jaw), robot.spec().compile(), [jaw], views=4)
    assert np.abs(gaps).max() < 1e-6


@pytest.mark.parametrize(
    ("name", "file", "renamed", "median_mm"),
    [
        ("so101", "so101/so101_new_calib.xml", {"jaw": ["moving_jaw_so101_v1"]}, 0.3),
        ("panda", "panda_robotiq/panda.xml", {"hand": ["attachment", "base_mount", "base"]}, 2),
    ],
)
def test_a_drawing_lies_on_the_makers_meshes(shared, name, file, renamed, median_mm):
    robot, makers = builtin(name), mujoco.MjModel.from_xml_path(str(shared / "models" / file))
    parts, groups = surfaces(robot), makers.geom_group.copy()
    for body in sorted({part.body for part in parts}):
        body_name = robot.model.body(body).name
        theirs = [makers.body(each).id for each in renamed.get(body_name, [body_name])]
        for key in ("body_pos", "body_quat"):
            ours = np.abs(getattr(robot.model, key)[body])
            assert ours == pytest.approx(np.abs(getattr(makers, key)[theirs[0]]), abs=1e-6)
        makers.geom_group[:] = groups
        gaps_mm = 1000 * np.abs(gaps_m(triangles(parts, body), makers, theirs))
        assert np.median(gaps_mm) < median_mm, body_name
        # The rest fall into the holes that are left out, or graze a surface.
        assert np.mean(gaps_mm < 4 * median_mm) > 0.7, body_name
