"""URDFs that other readers take, and MuJoCo alone does not."""

import mujoco
import numpy as np
import pytest

from truetwin.errors import RobotError
from truetwin.robots.files import read_robot


def inertial(mass, xx=0.01, yy=0.01, zz=0.01, xy=0):
    return f"""<inertial><origin xyz="0.1 0 0"/><mass value="{mass}"/>
      <inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="{xy}" ixz="0" iyz="0"/></inertial>"""


SOUND = inertial(2)
LOST_MESH = '<collision><geometry><mesh filename="gone.stl"/></geometry></collision>'
VISUAL = '<visual><geometry><sphere radius="0.1"/></geometry></visual>'
IMPOSSIBLE = [inertial(3, zz=1), inertial(3, xx=-1), inertial(3, xy=1)]


@pytest.fixture
def load(tmp_path):
    def loaded(base="", antenna="", arm=SOUND, flange=SOUND):
        (tmp_path / "arm.urdf").write_text(f"""<robot name="r">
          <link name="base">{base}</link><link name="antenna">{antenna}</link>
          <link name="arm">{arm}</link><link name="flange">{flange}</link>
          <joint name="f" type="fixed"><parent link="base"/><child link="antenna"/></joint>
          <joint name="a" type="continuous"><parent link="base"/><child link="arm"/>
            <axis xyz="0 1 0"/></joint>
          <joint name="b" type="continuous"><parent link="arm"/><child link="flange"/>
            <origin xyz="0.3 0 0"/></joint></robot>""")
        return read_robot(tmp_path / "arm.urdf").model

    return loaded


def holding_torque(model):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    assert np.isfinite(data.qacc).all()
    return -data.qfrc_bias[0]


@pytest.mark.parametrize("flange", ["", inertial(0), inertial(0, 0, 0, 0), LOST_MESH, VISUAL])
def test_a_massless_last_link_adds_no_load(load, flange):
    assert holding_torque(load(flange=flange)) == pytest.approx(9.81 * 2 * 0.1, rel=1e-4)


def test_a_point_mass_keeps_its_mass_and_place(load):
    assert holding_torque(load(flange=inertial(1, 0, 0, 0))) == pytest.approx(9.81 * (0.2 + 0.4))


@pytest.mark.parametrize("link", ["base", "antenna"])
@pytest.mark.parametrize("bad", IMPOSSIBLE)
def test_the_inertia_of_what_never_moves_does_not_matter(load, link, bad):
    assert holding_torque(load(**{link: bad})) == pytest.approx(9.81 * (0.2 + 0.8))


@pytest.mark.parametrize("bad", IMPOSSIBLE)
def test_an_impossible_inertia_that_moves_is_refused(load, bad):
    with pytest.raises(RobotError, match="inertia"):
        load(arm=bad)


def test_an_arm_with_no_masses_at_all_is_refused(load):
    with pytest.raises(RobotError, match="mass"):
        load(base=SOUND, arm="", flange="")


def test_xacro_in_a_comment_is_no_template(load):
    assert load(base='<!-- <xacro:include filename="a"/>\n -->').njnt == 2
    with pytest.raises(RobotError, match="Run xacro"):
        load(base="<!-- a --><xacro:b/><!-- c -->")
