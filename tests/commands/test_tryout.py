"""`grade` of a task. The real LeRobot's checkpoints are in `make conformance`."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from scipy.stats import binomtest
from support.demos import PICK, edited, show
from support.tryouts import POSES, STATE, Replaying, tasks_in

import truetwin
from truetwin.errors import GradeError, PolicyError
from truetwin.logs.recording import Channel
from truetwin.tasks.environment.opening import open_as_dataset
from truetwin.tasks.generation.workcell import Workcell
from truetwin.tasks.policies.expectations import Expectations
from truetwin.twin.envelope import Envelope
from truetwin.twin.store import write_twin
from truetwin.worlds.tryout.standings import differ


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    return tasks_in(tmp_path_factory.mktemp("tryout"))


def carried():
    """Return the frames at which the demonstration has its object in the air."""
    height_m = show().objects[:, 0, 2, 3]
    return np.flatnonzero(height_m > height_m[0] + 0.04)


def never_moves(actions):
    actions[:] = actions[0] + [-60, 0, 0, 0, 0, 0]


def never_closes(actions):
    actions[:, 5] = actions[:, 5].max()


def drops(actions):
    actions[carried()[15] :, 5] = 40


def turns_too_far(actions):
    actions[carried()[10] :, 0] += np.minimum(np.arange(len(actions) - carried()[10]), 12)


def holds_on(actions):
    actions[carried()[-1] + 18 :] = actions[carried()[-1] + 18]


def test_each_failure_is_put_at_its_stage(tasks):
    stages = {"reach": never_moves, "grasp": never_closes, "carry": drops, "place": turns_too_far}
    policies = [
        Replaying(stage, change) for stage, change in (stages | {"release": holds_on}).items()
    ]
    result = truetwin.grade(tasks[1], policy=[*policies, Replaying()], seeds=1, scenario="nominal")
    assert (result.name, result.success, result.passed) == ("replaying", {"nominal": 1.0}, True)
    found = {own.name: own.episodes["nominal"][0].mishap for own in result.policies[1:]}
    assert {name: mishap.stage for name, mishap in found.items()} == {name: name for name in found}
    assert found["grasp"].at_m == pytest.approx(PICK[:2], abs=0.01)
    assert found["carry"].time_s == pytest.approx(carried()[15] / 30, abs=0.6)


@pytest.mark.slow
def test_policies_meet_the_same_layouts_and_only_real_differences_rank_them(tasks):
    policies = [Replaying("idle", never_moves), Replaying("a"), Replaying("a")]
    result = truetwin.grade(tasks[2], policy=policies, seeds=16, scenario="nominal")
    ranking = [(own.name, own.rank, own.tied_with) for own in result.policies]
    assert ranking == [("a", 1, ("a #2",)), ("a #2", 1, ("a",)), ("idle", 3, ())]
    episodes = [own["scenarios"]["nominal"]["episodes"] for own in result.to_dict()["policies"]]
    assert len({str([one["object_m"] for one in own]) for own in episodes}) == 1
    assert [one["success"] for one in episodes[0]] == [
        one["object_m"][1] < 0.1 for one in episodes[0]
    ]


def test_differences_are_called_real_as_seldom_as_promised():
    rng = np.random.default_rng(0)
    hard = rng.uniform(size=(400, 1, 60))
    alike = rng.uniform(size=(400, 4, 60)) > hard
    pairs = [[(own[a], own[b]) for a in range(4) for b in range(a)] for own in alike]
    assert np.mean([any(differ(own)) for own in pairs]) <= 0.05
    for wins, losses in ((9, 1), (8, 2), (6, 0), (5, 0)):
        one = np.array([True] * (wins + 20) + [False] * losses)
        other = np.array([False] * wins + [True] * (20 + losses))
        assert differ([(one, other)]) == [binomtest(wins, wins + losses).pvalue < 0.05]


FILE = """
import numpy as np
print("loading")
ACTIONS = np.array({actions})

def reset():
    global frame, is_blind
    frame = 0

def policy(observation):
    global frame, is_blind
    if frame == 0:  # It acts only if it sees red.
        image = observation["observation.images.front"].astype(int)
        is_blind = not (image[..., 0] > 2.2 * image[..., 1:].max(axis=-1) + 20).any()
    frame += 1
    return ACTIONS[0 if is_blind else min(frame, len(ACTIONS)) - 1]
"""


@pytest.mark.slow
def test_a_file_that_needs_the_colour_is_brittle_to_another_object(tasks, cli, tmp_path):
    (tmp_path / "red.py").write_text(FILE.format(actions=Replaying().actions.round(3).tolist()))
    flags = "grade", tasks[1], "--policy", "red.py", "--seeds", 8
    done = cli(*flags, "--out", "graded", "--json", "--workers", 2)
    assert done.returncode == 0, done.stderr
    (graded,) = json.loads(done.stdout)["policies"]
    assert graded["brittle_to"] == ["other-object"]
    assert [graded["success"][s] for s in ("nominal", "bumped-camera", "late-image")] == [1, 1, 1]
    (video,) = (tmp_path / "graded/report_videos").glob("*other-object*.mp4")
    with av.open(video) as opened:
        assert next(opened.decode(video=0)).width == 800  # the overview, and its camera
    assert "data:video/mp4" in (tmp_path / "graded/report.html").read_text()
    again = cli(*flags, "--scenario", "other-object, nominal", "--workers", 1)
    assert "It is brittle to other-object." in again.stdout


def test_a_policy_that_looks_at_no_image_is_spared_the_cameras_stresses(tasks):
    result = truetwin.grade(tasks[1], policy=Replaying(), seeds=1)
    assert list(result.success) == ["nominal", "weak-servo", "other-object"]


def test_a_policy_that_outruns_the_twins_logs_is_called_a_guess(tasks, tmp_path):
    twin, hurried = truetwin.load_twin(tasks[1].with_name("twin")), Replaying("hurried")
    episodes = truetwin.read_logs(tasks[1].with_name("demos.csv"), twin=twin).episodes
    write_twin(replace(twin, envelope=Envelope.of(twin.geometry, episodes, twin.travel)), tmp_path)
    hurried.actions = hurried.actions[::3]
    task = edited(tasks[1], "seen", twin=str(tmp_path))
    notes = truetwin.grade(task, policy=[Replaying(), hurried], seeds=1, scenario="nominal").notes
    assert [note.split()[0] for note in notes if "faster than" in note] == ["hurried"]


def test_a_later_fault_or_hang_fails_only_its_episode(tasks, tmp_path):
    (file := tmp_path / "shaky.py").write_text(
        "calls = 0\n"
        "def policy(seen):\n"
        "    global calls\n"
        "    calls += 1\n"
        "    while calls == 4: pass\n"
        "    return dict(zip(NAMES, seen['observation.state'] + 0 / (calls - 2) / (calls - 6)))\n"
        f"NAMES = {truetwin.TaskEnv(tasks[1]).action_names}\n"
    )
    result = truetwin.grade(
        tasks[1], policy=file, seeds=3, scenario="nominal", timeout=0.2, workers=1
    )
    details = [own.mishap.detail for own in result.policies[0].episodes["nominal"]]
    assert all(own.startswith("ZeroDivisionError at line 6") for own in details[::2])
    assert "hung" in details[1]


def test_what_is_no_policy_is_refused_with_the_cause(tasks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "lerobot", None)
    Path("empty").mkdir()
    Path("run/checkpoints/last/pretrained_model").mkdir(parents=True)
    Path("run/checkpoints/last/pretrained_model/config.json").write_text("{}")
    Path("nameless.py").write_text("def act(observation): ...")
    Path("short.py").write_text("def policy(observation): return [0, 1]")
    for policy, cause in (
        (None, "needs --policy"),
        ("missing.py", "There is no policy at missing.py"),
        ("empty", "empty is no policy"),
        ("nameless.py", r"no function policy\(observation\)"),
        ("short.py", "first step: .* one finite number for each of shoulder_pan"),
        ("run", 'needs the extra "lerobot"'),
        ("owner/name", 'no file or folder owner/name. .* extra "lerobot"'),
        (Path(__file__).parents[1] / "fixtures/policy-v1", "does not suit the task"),
    ):
        with pytest.raises((GradeError, PolicyError), match=cause):
            truetwin.grade(tasks[1], policy=policy, seeds=1, workers=1)
    with pytest.raises(GradeError, match="does not take --controller"):
        truetwin.grade(tasks[1], "pid")
    with pytest.raises(GradeError, match="the path of one policy"):
        truetwin.grade("pick-place", policy=["a", "b"])


RANGES = np.array([2688, 2345, 2200, 2234, 4095])  # of a real SO-101, in ticks


def in_unit(unit):
    """Return the demonstration's states as LeRobot would log them."""
    ticks = np.rint(show().rollout.readings * 4095 / (2 * np.pi))
    scale = {"deg": 360 / 4095, "rad": 2 * np.pi / 4095, "normalized": np.append(200 / RANGES, 1)}
    halves = np.append(RANGES % 2 / 2, 0) * (unit == "normalized")
    values = (ticks + halves) * scale[unit]
    values[:, 5] = np.degrees(show().rollout.readings[:, 5]) if unit != "rad" else values[:, 5]
    return values.astype(np.float32).astype(float)


@pytest.mark.parametrize("ours", ["deg", "normalized"])
@pytest.mark.parametrize("theirs", ["deg", "normalized", "rad", "ticks", "gripper's fraction"])
def test_statistics_in_other_units_are_refused(tasks, ours, theirs):
    brief = open_as_dataset(tasks[0]).brief
    if ours == "normalized":
        *arm, gripper = brief.recording.channels
        scaled = [
            Channel(own.name, own.joint, ours, np.pi * ticks / 409_500, range_ticks=int(ticks))
            for own, ticks in zip(arm, RANGES, strict=True)
        ]
        brief = replace(brief, recording=replace(brief.recording, channels=(*scaled, gripper)))
    values = {
        "ticks": lambda: 2048 + in_unit("deg") * 4095 / 360,
        "gripper's fraction": lambda: in_unit(ours) / [1, 1, 1, 1, 1, 100],
    }.get(theirs, lambda: in_unit(theirs))()
    ends = np.array([values.min(axis=0), values.max(axis=0)])
    wants = Expectations({STATE: 6, "action": 6}, {}, {STATE: ends, "action": ends})
    if ours == theirs:
        assert wants.check_units(Workcell(brief)) == []
    else:
        with pytest.raises(PolicyError, match="other units"):
            wants.check_units(Workcell(brief))


def test_other_features_image_sizes_and_rates_are_refused(tasks):
    opened = open_as_dataset(tasks[0])
    vectors = opened.brief.schema.vectors
    assert Expectations({}, {"wrist": (320, 240)}).cameras_in(opened) == {"wrist": (320, 240)}
    with pytest.raises(PolicyError, match="front at 640x480, and here that is 320x240"):
        Expectations({}, {"front": (640, 480)}).cameras_in(opened)
    with pytest.raises(PolicyError, match="camera 'top', and the task has front, wrist"):
        Expectations({}, {"top": None}).cameras_in(opened)
    for wants, cause in (
        (Expectations({POSES: 7}), "is 7 numbers, but here it is object.x"),
        (Expectations({"observation.effort": 6}), "which a twin cannot give"),
        (Expectations({STATE: 6}, fps=50), "acts at 50 fps"),
    ):
        with pytest.raises(PolicyError, match=cause):
            wants.check_features(vectors, 30)
