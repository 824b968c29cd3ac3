"""`truetwin discover`, on what a tracker writes."""

import json
import re
import runpy

import mujoco
import numpy as np
import pytest
from support import ROOT

import truetwin
from truetwin.commands.discover.recordings import read_recordings
from truetwin.commands.discover.tracks import TrackOptions
from truetwin.errors import LogError, OutputError
from truetwin.explore import Workbench

SCENE = ROOT / "examples/puck/scene.xml"
record = runpy.run_path(str(SCENE.with_name("record.py")))["record"]
PENDULUM = """<mujoco><option timestep="0.004"/><worldbody><body name="stand" pos="0 0 1">
  <geom size="0.02"/>
  <body><joint name="swing" axis="0 1 0"/><geom size="0.03" pos="0 0 -0.3" mass="0.2"/></body>
</body></worldbody></mujoco>"""


@pytest.fixture(scope="module")
def blown(tmp_path_factory):
    record(
        file := tmp_path_factory.mktemp("puck") / "blown.csv",
        np.random.default_rng(0),
        fan_s=(0.5, 2),
    )
    return file


def read(file, **options):
    return read_recordings(SCENE, [file], TrackOptions(**options), (), {})


def rewritten(file, folder, header, change=lambda rows: rows):
    rows = change(np.loadtxt(file, delimiter=",", skiprows=1))
    np.savetxt(folder / "other.csv", rows, "%.14g", ",", header=header, comments="")
    return folder / "other.csv"


def swung(folder, extra, names="a"):
    """Let a pendulum go from aside, under a torque `extra(time, rate)`."""
    model, rng = mujoco.MjModel.from_xml_string(PENDULUM), np.random.default_rng(1)
    (folder / "scene.xml").write_text(PENDULUM)
    for k, name in enumerate(names, 1):
        data, rows = mujoco.MjData(model), []
        data.qpos[0], data.qvel[0] = 0.5 * k, 1.0
        for step in range(900):
            rows += [(data.time, np.degrees(rng.normal(data.qpos[0], 0.004)))] * (step % 8 == 0)
            data.qfrc_applied[0] = extra(data.time, data.qvel[0])
            mujoco.mj_step(model, data)
        np.savetxt(folder / f"{name}.csv", rows, "%.5f", ";", header="t;Swing (deg)", comments="")
    return folder / "scene.xml", [folder / f"{name}.csv" for name in names]


@pytest.mark.slow
def test_a_fan_and_a_drag_are_found_in_the_shared_recordings(shared, cli, tmp_path):
    case = shared / "cases/tracker"
    done = cli("discover", case / "scene.xml", case / "blown.csv", case / "thrown.csv", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["fit"], summary["explained"]) == (0, True, False)
    numbers = {own["unit"]: own for law in summary["laws"] for own in law["unknowns"].values()}
    assert {k: own["value"] for k, own in numbers.items()} == pytest.approx(
        {"N": 0.04, "N s^2/m^2": 0.08}, rel=0.025
    )
    assert all(own["high"] / own["low"] < 1.04 for own in numbers.values())
    assert any("blown" in own for own in summary["record_next"])
    assert "against its motion" in (tmp_path / "discovered/report.html").read_text()
    model = runpy.run_path(str(tmp_path / "discovered/model.py"))
    traces = read_recordings(
        case / "scene.xml", [case / "blown.csv"], TrackOptions(), (), {}
    ).traces
    (bench := Workbench(traces)).load(model["Discovered"])
    bench.fit(near=model["FITTED"])
    assert max(bench.validate()["blown"].values()) < 1.3


@pytest.mark.slow
def test_a_steady_fan_gets_no_factor_for_its_distance(tmp_path):
    """In these recordings a fading push fits as well, until the moment of the switch is fitted."""
    rng, files = np.random.default_rng(9103), (tmp_path / "blown.csv", tmp_path / "thrown.csv")
    truth, on_s = rng.uniform([0.035, 0.04, 0.0005], [0.08, 0.16, 0.002]), rng.uniform(0.3, 0.7)
    record(files[0], rng, *truth, fan_s=(on_s, on_s + rng.uniform(1, 1.8)))
    record(files[1], rng, *truth, throw=rng.uniform(0.6, 1.2))
    laws = truetwin.discover(SCENE, files, seed=9103).laws
    values = sorted(own["value"] for law in laws for own in law.unknowns.values())
    assert values == pytest.approx(truth[:2], rel=0.02)


@pytest.mark.slow
def test_the_damping_of_a_hinge_in_a_child_body_is_found_and_stands_a_test(tmp_path):
    result = truetwin.discover(*swung(tmp_path, lambda _, rate: -0.01 * rate, "ab"))
    ((law,),), held_out = [result.laws], result.held_out.values()
    (damping,) = law.unknowns.values()
    assert (result.explained, damping["unit"]) == (True, "N m s/rad")
    assert damping["value"] == pytest.approx(0.01, rel=0.02)
    assert max(held_out) < 1.3


def test_noise_alone_gives_no_law_and_an_output_is_not_replaced_unasked(tmp_path):
    given = swung(tmp_path, lambda *_: 0.0)
    result = truetwin.discover(*given, tmp_path / "out")
    assert (result.fit, result.laws) == (True, ())
    assert result.noise["stand.swing"] == pytest.approx(0.004, rel=0.2)
    with pytest.raises(OutputError, match="--force"):
        truetwin.discover(*given, tmp_path / "out")


@pytest.mark.slow
def test_what_no_law_explains_is_said_to_be_so(tmp_path, cli):
    shoves = np.random.default_rng(2).normal(0, 0.08, 40)
    scene, files = swung(tmp_path, lambda time_s, _: shoves[int(time_s * 10)])
    done = cli("discover", scene, *files)
    assert done.returncode == 1
    assert done.stdout.startswith("Nothing that was tried explains it: in a, stand.swing is off")


@pytest.mark.parametrize(
    ("header", "change"),
    [
        ("t,puck.x,puck.y,puck.z,puck.qw,puck.qx,puck.qy,puck.qz,fan.on", lambda rows: rows),
        ("Time,X,Y,Z,qw,qx,qy,qz,FanOn", lambda rows: rows),
        (
            "time_ms,Puck X (mm),Puck Y (mm),Puck Z (mm),"
            "puck rot w,puck rot x,puck rot y,puck rot z,fan on",
            lambda rows: (rows - [1.7e9, *[0] * 8]) * [1e3, 1e3, 1e3, 1e3, 1, 1, 1, 1, 1],
        ),
        (
            "frame,time,puck/position/x,puck/position/y,puck/position/z,puck/orientation/x,"
            "puck/orientation/y,puck/orientation/z,puck/orientation/w,fan_on,puck_vx",
            lambda rows: np.c_[np.arange(len(rows)), rows[:, [0, 1, 2, 3, 5, 6, 7, 4, 8, 1]]],
        ),
        (  # A row twice, two out of order, and quaternions of either sign.
            "time,puck_x,puck_y,puck_z,puck_qw,puck_qx,puck_qy,puck_qz,fan_on",
            lambda rows: (
                rows[[0, 1, 1, 3, 2, *range(4, len(rows))]] * [1, 1, 1, 1, -1, -1, -1, -1, 1]
            ),
        ),
    ],
)
def test_other_spellings_read_alike(blown, tmp_path, header, change):
    (clean,), (other,) = read(blown).traces, read(rewritten(blown, tmp_path, header, change)).traces
    assert (other.scene.columns, other.scene.inputs) == (clean.scene.columns, ("fan.on",))
    assert other.observed == pytest.approx(clean.observed, abs=1e-9)
    assert other.times_s == pytest.approx(clean.times_s, abs=1e-4)


def test_the_noise_is_estimated_and_glitches_and_lost_frames_are_left_out(blown, tmp_path):
    def spoiled(rows):
        rows[:, 1] += 0.1
        rows[40, 1] += 0.05
        rows[60:63, 1:8] = 0
        return rows

    found = read(rewritten(blown, tmp_path, blown.read_text().split("\n")[0], spoiled))
    (trace,) = found.traces
    assert np.flatnonzero(np.isnan(trace["puck.x"])).tolist() == [40, 60, 61, 62]
    assert found.scene.noise[:3] == pytest.approx(0.001, rel=0.3)
    assert "1 readings that jump" in " ".join(found.notes)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("puck_x", "disc_x", "not clear what 'disc_x' is.*can move are: puck"),
        ("puck_y", "puck x", "are both puck's x"),
        ("puck_qw", "puck_q0", "not clear what 'puck_q0' is"),
        ("puck_qw", "remark", "part of puck's quaternion, but not its qw"),
        ("time,", "moment,", "no time column"),
        ("puck_z", "puck_z_deg", "cannot be in deg"),
    ],
)
def test_an_unclear_header_is_refused_by_its_cause(blown, tmp_path, old, new, cause):
    (file := tmp_path / "bad.csv").write_text(blown.read_text().replace(old, new))
    with pytest.raises(LogError, match=cause):
        read(file)


def test_millimetres_that_are_not_named_are_refused_and_then_read(blown, tmp_path):
    header = blown.read_text().split("\n")[0]
    file = rewritten(blown, tmp_path, header, lambda rows: rows * [1, 1e3, 1e3, 1e3, 1, 1, 1, 1, 1])
    with pytest.raises(LogError, match="--units"):
        read(file)
    assert read(file, units="mm").traces[0].observed == pytest.approx(
        read(blown).traces[0].observed
    )


def test_an_endless_time_is_refused_by_its_own_line(blown, tmp_path):
    header, first, *rest = blown.read_text().splitlines()
    (file := tmp_path / "x.csv").write_text(
        "\n".join([header, "inf," + first.split(",", 1)[1], *rest])
    )
    with pytest.raises(LogError, match=r"line 2, .* is not a time"):
        read(file)


def test_two_recordings_in_one_file_are_refused_by_the_line(blown, tmp_path):
    lines = blown.read_text().splitlines()
    (file := tmp_path / "both.csv").write_text("\n".join(lines + lines[1:]))
    with pytest.raises(LogError, match=re.escape(f"line {len(lines) + 1}") + ".*a new recording"):
        read(file)
