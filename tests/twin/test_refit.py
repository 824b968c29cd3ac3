"""`fit --from`: an earlier twin, and more logs."""

from dataclasses import replace

import numpy as np
import pytest

import truetwin
from truetwin.errors import LogError, TwinError
from truetwin.logs.recording import Recording
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.twin.fitting.fit import calibrate
from truetwin.twin.scores import score
from truetwin.worlds.standin import Faults, StandInArm, varied_motions

pytestmark = pytest.mark.slow

SO101, FAULTS = builtin("so101"), Faults.plain(6)
FAULTS.lowest[4] = -0.7


def fitted(episodes, **options):
    return calibrate(SO101, Recording(SO101_JOINTS, tuple(episodes), ()), **options).twin


@pytest.fixture(scope="module")
def episodes():
    """Only the last reaches the wrist's stop."""
    motions = varied_motions(6, 20)
    for motion in motions[:-1]:
        motion[:, 4] *= 0.4
    motions[-1][:, 4] = 1.1 * np.sin(np.arange(len(motions[-1])) / 50 * 2.2)
    return [StandInArm(6, FAULTS).record(f"run_{k}", own) for k, own in enumerate(motions)]


@pytest.fixture(scope="module")
def earlier(episodes):
    return fitted(episodes[:16])


def test_more_of_the_same_keeps_the_twin_and_narrows_its_belief(earlier, episodes):
    renamed = [replace(episode, name=f"other_{k}") for k, episode in enumerate(episodes[:18])]
    twin = fitted(renamed, start=earlier)
    assert twin.validation.episodes == ["other_16", "other_17"]
    assert twin.parameters.keys() == earlier.parameters.keys()
    assert {e.site(SO101) for e in twin.native_effects} == {
        e.site(SO101) for e in earlier.native_effects
    }
    variances = [np.trace(own.uncertainty.covariance) for own in (twin, earlier)]
    assert 0.3 * variances[1] < variances[0] < variances[1]
    new = episodes[18:19]
    assert score(SO101, new, twin.predict(new)).arm.mae < 8e-4
    assert len(twin.fitted_episodes) == 18


def test_what_only_the_new_logs_show_is_found(earlier, episodes):
    twin = fitted(episodes, start=earlier)
    assert "wrist_roll.lower_stop.position" not in earlier.parameters
    assert twin.parameters["wrist_roll.lower_stop.position"] == pytest.approx(-0.7, abs=3e-3)
    assert twin.intervals["wrist_roll.lower_stop.position"].determined


def test_logs_without_the_earlier_episodes_are_fitted_alone(earlier, episodes):
    twin = fitted(episodes[14:19], start=earlier)
    assert any("only gave the first guess" in note for note in twin.notes)
    assert len(twin.fitted_episodes) == 5


def test_slips_are_named(earlier, episodes):
    with pytest.raises(LogError, match="every episode"):
        fitted(episodes[:16], start=earlier)
    with pytest.raises(TwinError, match="Leave out --robot"):
        truetwin.fit("logs", start=earlier, robot="so101")


def test_the_command_goes_on_from_a_real_twin(cli, shared, tmp_path):
    tape = shared / "data/so101_tape"
    assert cli("fit", tape, "--episodes", "0:20", "--out", "first").returncode == 0
    done = cli("fit", tape, "--episodes", "0:22", "--from", "first", "--out", "second")
    assert done.returncode == 0, done.stderr
    twin = truetwin.load_twin(tmp_path / "second")
    assert twin.validation.episodes == ["20", "21"]
    tested = truetwin.replay(twin, tape, options=truetwin.LogOptions(episodes="40:50"))
    assert tested.score.arm.mae < 0.0035


@pytest.fixture(scope="module")
def taped(shared, tmp_path_factory):
    options, out = truetwin.LogOptions(episodes="0:5"), tmp_path_factory.mktemp("taped") / "twin"
    return truetwin.fit(shared / "data/so101_tape", out, options=options, search=False).folder


def test_a_twin_is_not_tested_on_what_it_played_itself(taped, shared, tmp_path, caplog):
    probe = truetwin.probe(taped, out=tmp_path / "probe.csv", seconds=8).out
    logs = [truetwin.play(taped, probe).log, shared / "data/so101_tape"]
    result = truetwin.fit(
        logs, start=taped, options=truetwin.LogOptions(episodes="0:8"), search=False
    )
    assert "was played in a twin" in caplog.text
    assert [episode.name for episode in result.twin.fitted_episodes] == list("0123456")
    assert "The robot is so101: it is the earlier twin's." in result.twin.notes


def test_the_earlier_units_stay_whichever_log_comes_first(taped, shared, tmp_path):
    tape, earlier = shared / "data/so101_tape", truetwin.load_twin(taped)
    (new,) = truetwin.read_logs(tape, options=truetwin.LogOptions(episodes="20")).episodes
    header = [
        "time_s",
        *(f"{name}_{kind} (rad)" for kind in ("pos", "cmd") for name in SO101_JOINTS),
    ]
    table = np.column_stack([new.time_s, new.position, new.command_at(new.time_s)])
    np.savetxt(tmp_path / "new.csv", table, delimiter=",", header=",".join(header), comments="")
    options = truetwin.LogOptions(episodes="0:6")
    twin = truetwin.fit(
        [tmp_path / "new.csv", tape], start=taped, options=options, search=False
    ).twin
    assert twin.channels == earlier.channels


def test_another_arm_and_the_twins_own_folder_are_refused(taped, shared):
    with pytest.raises(LogError, match="calls its robot 'piper'"):
        truetwin.fit(shared / "data/piper", start=taped, video=False)
    with pytest.raises(LogError, match="another arm"):
        truetwin.fit(shared / "data/franka_bag", start=taped)
    with pytest.raises(TwinError, match="Choose another --out"):
        truetwin.fit(shared / "data/so101_tape", taped, start=taped)
