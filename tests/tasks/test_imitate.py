"""Recovery data, the arm's policy, and `grade pick-place`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import TESTS
from support.demos import annotated
from support.expanded import episodes_of, journal_of

import truetwin
from truetwin.errors import GradeError, LogError, OutputError, PolicyError, TaskError
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, STATE, Feature
from truetwin.logs.formats.lerobot.writer import write_lerobot
from truetwin.worlds.pickplace.world import StandInWorld

FIXTURE = TESTS / "fixtures/policy-v1"


def approach(goal, frames=40):
    """A planted law: each action lies a fifth of the way from the state to the goal."""
    states = goal * (1 - 0.8 ** np.arange(frames))[:, None]
    scene = np.tile(goal, (frames, 1))
    return {STATE: states, ENVIRONMENT: scene, ACTION: states + 0.2 * (goal - states)}


def write_approaches(folder, count=150, keys=(STATE, ENVIRONMENT, ACTION)):
    goals = np.random.default_rng(0).uniform([10, -400], [50, -100], (count, 2))
    features = {key: Feature(("gx", "gy") if key == ENVIRONMENT else ("a", "b")) for key in keys}
    episodes = [{key: approach(goal)[key] for key in keys} for goal in goals]
    folder.mkdir()
    write_lerobot(folder, features, episodes, fps=10, task="Go.", robot_type="plotter")
    return folder


@pytest.fixture(scope="module")
def approaches(tmp_path_factory):
    return write_approaches(tmp_path_factory.mktemp("imitate") / "approaches")


@pytest.fixture(scope="module")
def policy(approaches):
    return truetwin.imitate_arm(approaches, approaches.parent / "policy", steps=800).out


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return annotated(tmp_path_factory.mktemp("task")).out


@pytest.fixture(scope="module")
def disturbed(task):
    return truetwin.expand(task, task.parent / "disturbed", count=10, recovery=0.7, workers=1).out


def reached(policy, goal):
    state = np.zeros(2)
    policy.reset()
    for _ in range(40):
        state = policy.step({STATE: state, ENVIRONMENT: goal})
    return state


def test_a_policy_learns_a_planted_law_in_its_datasets_own_units(policy):
    opened = truetwin.load_policy(policy)
    assert (opened.description.action, opened.description.fps) == (("a", "b"), 10)
    for goal in ([17.0, -333.0], [44.0, -150.0]):
        assert np.all(np.abs(reached(opened, goal) - goal) < [3, 12])


def test_actions_stay_within_those_of_the_dataset(policy):
    assert np.all(np.abs(reached(truetwin.load_policy(policy), [5e3, -4e4])) <= [50, 400])


def test_a_stored_policy_of_format_1_gives_the_same_actions():
    expected = json.loads((FIXTURE.parent / "policy-v1.json").read_text())
    final = reached(truetwin.load_policy(FIXTURE), expected["goal"])
    np.testing.assert_allclose(final, expected["reached"], rtol=1e-4)


def test_the_seed_decides_the_weights(approaches, tmp_path):
    def weights(name, seed):
        out = truetwin.imitate_arm(approaches, tmp_path / name, steps=20, seed=seed).out
        return (out / "policy.npz").read_bytes()

    assert weights("a", 1) == weights("b", 1) != weights("c", 2)


def test_without_jax_a_policy_runs_and_training_names_the_extra(policy, approaches, tmp_path):
    script = f"""
import sys
sys.modules["jax"] = sys.modules["optax"] = None
import truetwin
policy = truetwin.load_policy({str(policy)!r})
print(policy.step({{{STATE!r}: [0, 0], {ENVIRONMENT!r}: [20, -200]}}))
from truetwin.commands.terminal.app import main
sys.argv = ["truetwin", "imitate", "arm", {str(approaches)!r}]
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout[:1]) == (2, "[")
    assert "[imitate]" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "seen",
    [{STATE: [0, 0]}, {STATE: [0], ENVIRONMENT: [1, 2]}, {STATE: [0, 0], ENVIRONMENT: [1, np.nan]}],
)
def test_an_incomplete_observation_is_refused(policy, seen):
    with pytest.raises(PolicyError, match="one finite number for each of"):
        truetwin.load_policy(policy).step(seen)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade truetwin"),
        ({"format": "other"}, "is not a policy"),
        ({"fps": "fast"}, "damaged at fps"),
        ({"chunk": 7}, "does not describe"),
        ({"state": ["a"]}, "does not describe"),
        ({"lowest": [0, 0, 0]}, "does not describe"),
        ({"weights_sha256": "0"}, "has changed since it was recorded. Restore it, or train again"),
    ],
)
def test_a_damaged_policy_is_refused(policy, tmp_path, change, message):
    file = shutil.copytree(policy, tmp_path / "copy") / "policy.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(PolicyError, match=message):
        truetwin.load_policy(file.parent)


def test_training_refuses_a_dataset_without_object_poses_and_keeps_an_output(policy, tmp_path):
    blind = write_approaches(tmp_path / "blind", 2, (STATE, ACTION))
    with pytest.raises(LogError, match=f"has no {ENVIRONMENT}"):
        truetwin.imitate_arm(blind, tmp_path / "policy")
    with pytest.raises(OutputError):
        truetwin.imitate_arm(blind, policy)
    with pytest.raises(OutputError):
        truetwin.imitate_arm(policy.parent / "approaches", blind, force=True)


def test_disturbed_episodes_are_marked_and_the_dataset_is_whole(disturbed):
    marks = [np.unique(own["recovery"]).tolist() for own in episodes_of(disturbed)]
    accepted = [own for own in journal_of(disturbed) if own["outcome"] == "accepted"]
    assert marks == [[float(bool(own["record"]["recovery"]))] for own in accepted]
    assert [0.0] in marks
    assert [1.0] in marks
    assert truetwin.verify(disturbed).passed


@pytest.mark.slow
def test_when_the_arm_is_pushed_off_its_path_the_recorded_action_leads_back(task, disturbed):
    """The same attempts without disturbances show where the arm should have been."""
    plain = truetwin.expand(task, task.parent / "plain", count=14, workers=1).out

    def by_attempt(dataset):
        entries = [own for own in journal_of(dataset) if own["outcome"] == "accepted"]
        return {
            own["number"]: (own["record"]["recovery"], frames)
            for own, frames in zip(entries, episodes_of(dataset), strict=True)
        }

    calm, strayed_deg = by_attempt(plain), []
    for number, (disturbance, frames) in by_attempt(disturbed).items():
        if not disturbance or number not in calm:
            continue
        first, usual = disturbance["frame"], calm[number][1]
        np.testing.assert_array_equal(frames[ACTION][:first], usual[ACTION][:first])
        k = first + disturbance["frames"] - 1
        state_deg, action_deg = (
            np.linalg.norm((usual[key] - frames[key][k])[:, :5], axis=1).min()
            for key in (STATE, ACTION)
        )
        strayed_deg.append(state_deg)
        assert state_deg < 1.5 or action_deg < 0.7 * state_deg
    assert sum(own > 1.5 for own in strayed_deg) >= 3


def test_training_warns_of_a_dataset_that_has_changed(disturbed, tmp_path, caplog):
    copied = shutil.copytree(disturbed, tmp_path / "copy")
    for name in ("README.md", "data/.DS_Store"):
        (copied / name).touch()
    assert truetwin.verify(copied).passed
    with (copied / "meta/stats.json").open("a") as file:
        file.write(" ")
    truetwin.imitate_arm(copied, tmp_path / "policy", steps=20)
    assert "stats.json has changed since it was recorded" in caplog.text


def test_a_share_of_recoveries_outside_0_to_1_is_refused(task, tmp_path):
    with pytest.raises(TaskError, match="share from 0 to 1"):
        truetwin.expand(task, tmp_path / "out", recovery=30)


class Replayer:
    """Sends recorded actions, and then holds the last."""

    def __init__(self, actions):
        self.actions, self.seen = actions, []

    def begin(self, spec):
        pass

    def step(self, observation):
        self.seen.append(observation)
        return self.actions[min(len(self.seen), len(self.actions)) - 1]


@pytest.fixture
def rehearsed(monkeypatch):
    """Make seed 0's layout that of a demonstration, and return the demonstration."""
    assignment = StandInWorld._assignment
    monkeypatch.setattr(
        StandInWorld,
        "_assignment",
        lambda self, *_: assignment(self, np.random.default_rng(3), 0.5),
    )
    return StandInWorld(1).demonstration(0, 0)


def test_each_rung_needs_its_part_of_a_demonstration(rehearsed):
    world, height_m = StandInWorld(1), rehearsed[ENVIRONMENT][:, 2]
    aloft = np.flatnonzero(height_m > height_m[0] + 0.001)
    for frames, rungs in (
        (aloft[0] - 5, []),
        (height_m.argmax(), ["lifts"]),
        (aloft[-1] + 4, ["lifts", "places"]),
        (None, ["lifts", "places", "lets_go"]),
    ):
        outcome, _ = world.run(0, Replayer(rehearsed[ACTION][:frames]))
        assert world.ladder.passed(outcome) == rungs


def test_a_policy_sees_what_the_dataset_holds_until_it_is_pushed(rehearsed):
    def gaps(pushes):
        agent = Replayer(rehearsed[ACTION])
        StandInWorld(1, pushes).run(0, agent)
        seen = [np.append(own[STATE], own[ENVIRONMENT]) for own in agent.seen[:200]]
        return np.abs(seen - np.hstack([rehearsed[STATE], rehearsed[ENVIRONMENT]])[:200]).max(1)

    assert gaps(False).max() < 0.2
    assert gaps(True)[:25].max() < 0.2
    assert gaps(True).max() > 2


@pytest.mark.slow
def test_the_commands_lead_from_demonstrations_to_a_graded_policy(cli, tmp_path):
    assert cli("demonstrate", "pick-place", "--count", 1, "--arm", 3, "--out", "d").returncode == 0
    truetwin.imitate_arm(tmp_path / "d", tmp_path / "p", steps=20)
    flags = "--count", 1, "--workers", 1, "--json", "--out", "graded"
    done = cli("grade", "pick-place", "--policy", "p", *flags)
    result = json.loads(done.stdout)
    assert (done.returncode, result["arm"], result["split"]) == (1, "stand-in arm 3", "held-out")
    assert result["success"] == {"nominal": 0, "pushes": 0}
    assert "no evidence of transfer" in (tmp_path / "graded/report.html").read_text()


def test_a_policy_is_graded_in_its_own_task_and_in_no_other(task, disturbed, policy, tmp_path):
    own = truetwin.imitate_arm(disturbed, tmp_path / "own", steps=20).out
    options = {"seeds": 1, "scenario": "nominal", "workers": 1}
    result = truetwin.grade("pick-place", policy=own, task=task, **options).to_dict()
    assert result["scenarios"]["nominal"]["episodes"][0]["reason"].startswith("lift_shortfall_m")
    with pytest.raises(GradeError, match="Pass --task"):
        truetwin.grade("pick-place", policy=own, **options)
    with pytest.raises(GradeError, match="Train on a dataset of this task"):
        truetwin.grade("pick-place", policy=policy, task=task, **options)
