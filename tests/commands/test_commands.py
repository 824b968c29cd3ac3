"""The commands as a user runs them, around one small fitted twin."""

import csv
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import truetwin
from truetwin.logs.formats.sage import write_sage
from truetwin.robots.builtin import SO101_JOINTS
from truetwin.twin.engines.plain import replay_plain
from truetwin.worlds.standin import Faults, StandInArm, varied_motions

SAGE_NAMES = ("Rotation", "Pitch", "Elbow", "Wrist_Pitch", "Wrist_Roll", "Jaw")
NASTY = "=1+1 <img src=x onerror=alert(1)>"


def record(faults, seed, count=6):
    arm = StandInArm(0, faults)
    return [arm.record(f"motion_{k}", m) for k, m in enumerate(varied_motions(seed, count, 7))]


def write_logs(folder, episodes):
    """Write as SAGE does for an SO-101: its own names, and the jaw as a share of its travel."""
    scale, offset = np.array([1] * 5 + [1.9198622]), np.array([0] * 5 + [-0.174533])
    for e in episodes:
        shares = {key: (getattr(e, key) - offset) / scale for key in ("position", "command")}
        write_sage(folder / e.name, SAGE_NAMES, replace(e, **shares))
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    episodes = record(Faults.plain(0), seed=0)
    write_logs(folder / "train", [replace(e, name=f"{NASTY}{k}") for k, e in enumerate(episodes)])
    write_logs(folder / "test", record(Faults.plain(0), seed=1, count=3))
    command = [sys.executable, "-m", "truetwin", "fit", "train", "--out", "twin", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    (folder / "fit.json").write_text(done.stdout)
    return folder


@pytest.fixture(scope="module")
def twin(home):
    return truetwin.load_twin(home / "twin")


def columns_of(path):
    header, *rows = csv.reader(path.read_text().splitlines())
    return dict(zip(header, zip(*rows, strict=True), strict=True))


def test_fit_prints_one_json_object_and_adds_nothing_to_a_plain_arm(home):
    result = json.loads((home / "fit.json").read_text())
    assert (
        result["held_out"]["after"]["tool"]["mae"]
        < 1e-3
        < 0.01
        < result["held_out"]["before"]["tool"]["mae"]
    )
    assert {m["name"] for m in result["mechanisms"]} == {"delay", "dry_friction"}
    assert all(
        0 < m["held_out_gain"] < 1 and m["joint"] in SO101_JOINTS for m in result["mechanisms"]
    )
    assert all(p["low"] <= p["value"] <= p["high"] for p in result["parameters"])


def test_the_report_is_one_offline_file_in_which_names_stay_text(home):
    page = (home / "twin/report.html").read_text()
    assert "<img src=x" not in page
    assert "&lt;img src=x" in page
    assert not re.search(
        r"<(script|link|img)[^>]* (src|href)=\"(?!data:)", page[: page.index("<script>")]
    )
    assert page.index("times closer") < page.index("<h2>")


def test_replay_writes_the_logs_own_names_and_units_with_honest_bands(home, cli, tmp_path):
    done = cli(
        "replay", home / "twin", home / "test", "--episodes", "1:3", "--bands", "--out", "p.csv"
    )
    assert done.returncode == 0, done.stderr
    table = columns_of(tmp_path / "p.csv")
    assert list(table)[:9] == ["episode", "frame", "time_s", *SAGE_NAMES]
    assert table["episode"] == ("motion_1",) * 350 + ("motion_2",) * 350
    assert (table["frame"][351], table["time_s"][351]) == ("1", "0.020000")
    states = [columns_of(home / f"test/motion_{k}/state_motor.csv")["positions"] for k in (1, 2)]
    measured = np.array([json.loads(cell) for cells in states for cell in cells])
    value, low, high = (
        np.array([table[n + end] for n in SAGE_NAMES], float).T for end in ("", "_lo", "_hi")
    )
    assert np.abs(value - measured).mean() < 1e-3
    assert 0.8 < np.mean((low <= measured) & (measured <= high)) < 0.98


def test_replay_keeps_a_formula_from_running_and_an_old_output_from_being_lost(home, tmp_path):
    out = tmp_path / "p.csv"
    truetwin.replay(home / "twin", home / "train", out)
    assert columns_of(out)["episode"][0] == f"'{NASTY}0"
    with pytest.raises(truetwin.TruetwinError, match="--force"):
        truetwin.replay(home / "twin", home / "test", out)
    truetwin.replay(home / "twin", home / "test", out, force=True)
    with pytest.raises(truetwin.TruetwinError, match="even with --force"):
        truetwin.replay(
            home / "twin", home / "test", home / "test/motion_0/control.csv", force=True
        )


def test_bands_warn_of_motion_that_the_fit_never_saw(twin, tmp_path):
    (episode,) = record(Faults.plain(0), seed=2, count=1)
    episode.command[:, 0] = 1.6 * np.sin(9 * episode.time_s)
    result = truetwin.replay(twin, write_logs(tmp_path, [episode]), bands=True)
    about_the_pan = " ".join(warning for warning in result.warnings if "Rotation" in warning)
    assert "speeds" in about_the_pan
    assert "poses" in about_the_pan
    assert result.bands[0][:, 0].mean() > 10 * result.bands[0][:, 4].mean()


def test_the_export_runs_in_plain_mujoco(home, cli, tmp_path):
    done = cli("export", home / "twin", "--to", "mjcf", "--out", "twin.xml")
    assert "stood in for: nothing" in done.stdout
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "twin.xml"))
    episode = truetwin.read_logs(home / "test").episodes[0]
    assert np.abs(replay_plain(model, SO101_JOINTS, episode) - episode.position).mean() < 1e-3


def edit(manifest, path, value):
    *parents, last = path
    for key in parents:
        manifest = manifest[key]
    manifest[last] = value


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("version",), 99, "format version 99"),
        (("format",), "other", "not a twin"),
        (("robot", "joints", 0, "name"), "waist", "waist"),
        (("robot", "files"), {"../../secret": "0"}, "damaged at robot.files"),
        (("mechanisms", 0, "parameters", "time", "value"), "soon", "valid number"),
        (("mechanisms", 0, "parameters", "time", "value"), -1.0, "zero or more"),
        (("mechanisms", 0, "parameters", "time", "value"), float("nan"), "finite"),
        (("mechanisms", 0, "parameters", "time", "unit"), "ms", "must be in s"),
        (("mechanisms", 0, "joint"), "waist", "does not fit"),
        (("mechanisms", 0, "name"), "cogging", "--mechanism"),
        (("mechanisms",), [], "has no servo"),
        (("channels", 0, "scale"), 0, "scale other than 0"),
        (("envelope", "low"), [0], "envelope"),
        (("belief_sha256",), "0", "belief.json has changed"),
    ],
)
def test_a_damaged_twin_is_refused_with_the_cause(home, tmp_path, path, value, cause):
    folder = shutil.copytree(
        home / "twin", tmp_path / "twin", ignore=shutil.ignore_patterns("*.html")
    )
    manifest = json.loads((folder / "twin.json").read_text())
    edit(manifest, path, value)
    (folder / "twin.json").write_text(json.dumps(manifest))
    with pytest.raises(truetwin.TruetwinError, match=cause):
        truetwin.load_twin(folder)


def test_bad_input_exits_2_with_one_message_and_writes_nothing(home, cli, tmp_path):
    shutil.copytree(home / "twin", tmp_path / "cut")
    (tmp_path / "cut/twin.json").write_text((home / "twin/twin.json").read_text()[:500])
    shutil.copytree(home / "test/motion_0", tmp_path / "log")
    (tmp_path / "log/joint_list.txt").write_text("\n".join([*SAGE_NAMES[:5], "Tail"]))
    for arguments, cause in [
        (("fit", "nowhere"), "nowhere does not exist"),
        (("fit", "log", "--robot", "so101"), "'Tail' that so101 lacks"),
        (("replay", "cut", home / "test"), "twin.json is damaged or cut short"),
        (("probe", "--seconds", "2"), "too short"),
    ]:
        done = cli(*arguments, "--out", "out.csv")
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr.splitlines()[-1]
        assert "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut", "log"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("after_s", [0.8, 3])  # while compiling, and while fitting
def test_ctrl_c_leaves_nothing_half_written(home, tmp_path, monkeypatch, after_s):
    monkeypatch.setenv("TRUETWIN_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "truetwin", "fit", str(home / "train"), "--out", "twin"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with SIGINT ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "kernel for so101" in line)
        time.sleep(after_s)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_help_loads_no_heavy_package():
    script = (
        "import sys, truetwin.commands.terminal.app;"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    heavy = {"av", "cv2", "numpy", "mujoco", "numba", "pyarrow", "pydantic"}
    assert not heavy & set(loaded.stdout.split())


def test_samples_differ_but_all_move_like_the_arm(home, twin):
    episodes = truetwin.read_logs(home / "test").episodes[:1]
    first, again, second = twin.sample(1), twin.sample(1), twin.sample(2)
    assert first.parameters == again.parameters != second.parameters
    gains = twin.draws(200)["wrist_roll.servo.gain"]
    assert gains.max() > 2 * gains.min()
    for sample in (first, second):
        assert np.abs(sample.predict(episodes)[0] - episodes[0].position).mean() < 3e-3


@pytest.mark.filterwarnings("error")
def test_the_environment_passes_gymnasiums_checker_and_draws_a_new_arm_each_reset(twin):
    env = truetwin.TwinEnv(twin, seconds=2)
    check_env(env, skip_render_check=True)
    assert env.reset(seed=0)[1]["parameters"] != env.reset()[1]["parameters"]
    to_goal = (env.goal - twin.limits.mean(axis=1)) / np.diff(twin.limits)[:, 0] * 2
    steps = [env.step(to_goal) for _ in range(100)]
    assert steps[0][1] < -0.1 < -0.02 < steps[-1][1]
    assert [step[3] for step in steps].index(True) == 99


@pytest.mark.slow
def test_compare_names_a_worn_servo_and_nothing_else(twin, cli, home, tmp_path):
    worn = Faults.plain(0)
    worn.coulomb[4] *= 1.8
    truetwin.fit(write_logs(tmp_path / "logs", record(worn, seed=3)), tmp_path / "worn")
    result = json.loads(cli("compare", home / "twin", "worn", "--json").stdout)
    assert [joint["joint"] for joint in result["joints"] if joint["changed"]] == ["wrist_roll"]
    (change,) = result["changes"]
    assert (change["joint"], change["name"]) == ("wrist_roll", "dry_friction")
    assert change["after"] / change["before"] == pytest.approx(1.8, rel=0.1)
    assert not truetwin.compare(twin, twin).changed


def test_a_probe_from_a_twin_is_in_its_units_and_starts_where_its_logs_did(twin, tmp_path):
    result = truetwin.probe(twin, tmp_path / "next.csv", seconds=8)
    table = columns_of(tmp_path / "next.csv")
    assert list(table) == ["time_s", *(f"{n} (rad)" for n in SAGE_NAMES[:5]), "Jaw (fraction)"]
    jaw = np.array(table["Jaw (fraction)"], float)
    np.testing.assert_allclose(jaw * 1.9198622 - 0.174533, result.command[:, 5], atol=1e-6)
    np.testing.assert_allclose(result.command[[0, -1]], [twin.envelope.rest] * 2)


def test_the_twin_of_format_1_opens_and_predicts_as_it_did(request):
    folder = request.config.rootpath / "tests/fixtures/twin-v1"
    twin = truetwin.load_twin(folder)
    stored = json.loads((folder / "expected.json").read_text())
    time_s, command = np.array(stored["time_s"]), np.array(stored["command"])
    episode = truetwin.Episode("stored", time_s, command, time_s, command)
    np.testing.assert_allclose(twin.predict([episode])[0], stored["predicted"], atol=2e-4)
    np.testing.assert_allclose(twin.bands([episode])[0].mean(), stored["mean_band"], rtol=0.1)


def test_an_edited_value_reaches_the_export(home, tmp_path):
    folder = shutil.copytree(home / "twin", tmp_path / "edited")
    content = json.loads((folder / "twin.json").read_text())
    (servo,) = (m for m in content["mechanisms"] if (m["name"], m["joint"]) == ("servo", "gripper"))
    servo["parameters"]["gain"]["value"] = 6
    (folder / "twin.json").write_text(json.dumps(content))
    assert truetwin.export(folder, tmp_path / "twin.xml").export_score is None
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "twin.xml")).actuator_gainprm[5, 0] == 6


def test_the_export_format_follows_the_file_name(twin, tmp_path):
    assert truetwin.export(twin, tmp_path / "twin.urdf").format == "urdf"
    with pytest.raises(truetwin.TruetwinError, match="named like urdf"):
        truetwin.export(twin, tmp_path / "other.urdf", to="mjcf")


def test_a_recording_must_have_the_twins_joints(twin, home):
    recording = truetwin.read_logs(home / "test", twin=twin)
    np.testing.assert_array_equal(twin.predict(recording), twin.predict(recording.episodes))
    with pytest.raises(truetwin.TruetwinError, match="twin=twin"):
        twin.predict(replace(recording, joint_names=recording.joint_names[::-1]))


@pytest.mark.parametrize(("bias", "payload_kg"), [(0.0, 0.0), (0.03, 0.0), (0.0, 0.12)])
def test_a_prefix_reveals_an_episodes_offset_and_payload(twin, tmp_path, bias, payload_kg):
    faults = replace(Faults.plain(0), bias=bias * np.eye(6)[3], payload_kg=payload_kg)
    (episode,) = record(faults, seed=7, count=1)
    result = truetwin.replay(twin, write_logs(tmp_path / "logs", [episode]), prefix=0.4)
    (found,) = result.adaptations
    np.testing.assert_allclose(found.offsets, faults.bias, atol=2e-3)
    assert found.payload_kg == pytest.approx(payload_kg, rel=0.15)
    assert result.score.arm.mae < 1e-3
    np.testing.assert_allclose(found.prediction[139], episode.position[139], atol=1e-5)

    episode.position[140:] += 0.01
    other = truetwin.replay(twin, write_logs(tmp_path / "other", [episode]), prefix=0.4)
    np.testing.assert_allclose(other.predictions, result.predictions, atol=1e-6)
    assert other.score.arm.mae == pytest.approx(0.01, abs=1e-3)
