"""`grade`, and controllers that misbehave."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest
from scipy.stats import binomtest
from support.cluster import local_ray

import truetwin
from truetwin.commands.grade.registry import SUITES
from truetwin.control import PD
from truetwin.worlds.grading.candidates import open_controller
from truetwin.worlds.grading.grade import wilson
from truetwin.worlds.grading.ladder import EpisodeOutcome, Ladder
from truetwin.worlds.grading.seeds import PUBLIC_SEEDS, choose_seeds, run_seeds
from truetwin.worlds.grading.suite import Suite

FAULTY = """
import os, sys, time
from truetwin.control import ComputedTorque

class Controller(ComputedTorque):
    # It faults on some seeds.

    def step(self, obs):
        print("chatter")
        if obs["t"] == 0.05 and obs["x_ref"][1] > 0.0:
            {fault}
        return super().step(obs)
"""


def controller_file(folder, fault):
    (folder / "mine.py").write_text(FAULTY.format(fault=fault))
    return folder / "mine.py"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("1 / 0", "ZeroDivisionError at line 11"),
        ("sys.exit(3)", "SystemExit"),
        ("os._exit(3)", "its process ended with code 3"),
        ("time.sleep(600)", "it hung"),
        ("return [float('nan'), 0]", "NaN"),
        ("return [1, 2, 3]", "not 2 torques"),
        ("return ['1', '2']", "not 2 torques"),
        ("return None", "None, not 2 torques"),
    ],
)
def test_a_fault_fails_its_seed_with_the_reason_and_the_run_goes_on(tmp_path, fault, reason):
    # Seed 0 starts above the base, and seed 1 below it.
    file, options = controller_file(tmp_path, fault), {"seeds": 2, "public": True, "workers": 1}
    failed, sound = truetwin.grade("pickup-lag", file, timeout=2, **options).to_dict()["episodes"]
    assert failed["rungs"] == []
    assert failed["reason"].startswith("at 0.05 s")
    assert reason in failed["reason"]
    assert "safe" in sound["rungs"]


def test_the_command_prints_only_json_and_exits_1_on_a_missed_gate(cli, tmp_path):
    controller_file(tmp_path, "raise ValueError('<script>x')")
    done = cli(
        "grade",
        "pickup-lag",
        "--controller",
        "mine.py",
        "--count",
        2,
        "--public",
        "--json",
        "--out",
        "graded",
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["gate"]["passed"], result["share"]["safe"]) == (1, False, 0.5)
    assert result["median"]["track_rms"] > 1e-3
    page = (tmp_path / "graded/report.html").read_text()
    assert "ValueError at line 11: &lt;script&gt;x" in page
    assert "<script>x" not in page


@pytest.mark.slow
def test_the_example_passes_whatever_the_number_of_workers(cli, request):
    example = request.config.rootpath / "examples/adaptive_controller.py"
    done = cli(
        "grade",
        "pickup-lag",
        "--controller",
        example,
        "--count",
        3,
        "--success-mode",
        "tracks",
        "--json",
    )
    alone = truetwin.grade("pickup-lag", "adaptive", seeds=3, workers=1).to_dict()
    assert done.returncode == 0
    assert json.loads(done.stdout)["episodes"] == alone["episodes"]


@pytest.mark.slow
def test_a_cluster_gives_the_same_grade_from_the_files_content(cli, tmp_path):
    # The file removes itself when it loads, so the process that follows a crash cannot read it.
    def episodes(*flags):
        file = controller_file(tmp_path, "os._exit(3)")
        file.write_text(f"{file.read_text()}\nos.path.exists(__file__) and os.remove(__file__)\n")
        options = "--controller", file, "--public", "--count", 3, "--workers", 1, "--json"
        done = cli("grade", "pickup-lag", *options, *flags)
        assert not file.exists()
        return json.loads(done.stdout)["episodes"]

    with local_ray() as address:
        on_ray = episodes("--cluster", address)
    assert on_ray == episodes()
    assert "ended with code 3" in on_ray[0]["reason"]
    assert "safe" in on_ray[1]["rungs"]


def test_a_bad_cluster_is_bad_input(cli):
    done = cli("grade", "pickup-lag", "--cluster", "nowhere")
    assert (done.returncode, done.stdout) == (2, "")
    assert "--cluster must be" in done.stderr
    with pytest.raises(truetwin.TruetwinError, match="For a cluster, pass its file"):
        truetwin.grade("pickup-lag", PD, cluster="nowhere")


@pytest.mark.slow
def test_the_report_is_the_same_from_worker_processes(tmp_path):
    for workers in (1, 2):
        truetwin.grade("panda-pickup", "pd", tmp_path / f"{workers}.html", seeds=2, workers=workers)
    assert (tmp_path / "1.html").read_text() == (tmp_path / "2.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("world", "most_m"), [("pickup-lag", 0.03), ("panda-pickup", 0.1)])
@pytest.mark.parametrize("name", ["pd", "pid", "computed-torque"])
def test_the_usual_controllers_are_safe_but_miss_the_gate(name, world, most_m):
    grade = truetwin.grade(world, name, seeds=2, public=True, workers=1).grade
    assert (grade.share["safe"], grade.passed) == (1, False)
    assert grade.quantile(0.5)["track_rms"] < most_m


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("class Other: pass", {}, "no class Controller"),
        ("def broken(:", {}, "SyntaxError"),
        ("import nothing_of_the_kind", {}, "mine.py, line 1: ModuleNotFoundError"),
        ("import os; os._exit(3)", {}, "Cannot load .*mine.py: its process ended with code 3"),
        ("raise SystemExit", {}, "mine.py, line 1: SystemExit"),
        (None, {}, "not a file, nor one of pd, pid"),
        ("", {"success_mode": "wins"}, "no rung 'wins'"),
        ("", {"scenario": "storm"}, "no scenario 'storm'"),
        ("", {"seeds": 0}, "--count must be"),
        ("", {"timeout": 0}, "--timeout must be"),
    ],
)
def test_bad_input_is_an_error_and_not_a_grade(tmp_path, source, options, cause):
    if source is not None:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(truetwin.TruetwinError, match=cause):
        truetwin.grade("pickup-lag", tmp_path / "mine.py", **options)


@pytest.mark.parametrize("workers", ["1", pytest.param("2", marks=pytest.mark.slow)])
def test_stopping_the_command_ends_a_hung_worker(tmp_path, workers):
    hang = "os.write(2, f'\\npid {os.getpid()}\\n'.encode()); time.sleep(600)"
    command = [
        sys.executable,
        "-m",
        "truetwin",
        "grade",
        "pickup-lag",
        "--public",
        "--workers",
        workers,
    ]
    command += ["--controller", controller_file(tmp_path, hang), "--timeout", "500"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        worker = int(next(line for line in process.stderr if line.startswith("pid")).split()[1])
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


@pytest.mark.parametrize(
    ("world", "options", "cause"),
    [
        ("chess", {}, "no world 'chess'. Choose from pickup-lag, panda-pickup, courier"),
        ("courier", {"workers": 2}, "not take --workers. It takes --policy, --count, --public"),
        ("pickup-lag", {"mechanisms": ["m.py"]}, "does not take --mechanism\\."),
        ("pick-place", {"controller": "pd"}, "does not take --controller"),
        ("courier", {}, "needs --policy"),
        ("pick-place", {}, "needs --policy"),
    ],
)
def test_a_world_takes_only_its_options(world, options, cause):
    with pytest.raises(truetwin.TruetwinError, match=cause):
        truetwin.grade(world, **options)


@dataclass
class Guessing:
    """The agent must name the seed, to within a slack."""

    slack: int
    ladder = Ladder({"near": {"miss": 0}}, "near", 0.5)

    def run(self, seed, agent):
        agent.begin(None)
        return EpisodeOutcome(seed, {"miss": abs(agent.step(None) - seed) - self.slack}), None


class GuessingSuite(Suite):
    takes = ("controller", "seeds", "public")
    scenarios = ("exact", "loose")

    def __init__(self, options):
        self.options, self.candidate = options, open_controller(options)
        self.name, self.notes = self.candidate.name, []

    def run(self, scenario, progress):
        world = Guessing(self.scenarios.index(scenario))
        return run_seeds(world, self.candidate, self.options, progress)

    def details(self, grades):
        return {}


def test_a_new_world_is_a_suite_and_one_line(monkeypatch, tmp_path):
    class One:
        def __init__(self, spec):
            self.step = lambda obs: 1

    monkeypatch.setitem(SUITES, "guessing", f"{__name__}:GuessingSuite")
    result = truetwin.grade("guessing", One, tmp_path, seeds=4, public=True)
    assert (result.success, result.passed) == ({"exact": 0.25, "loose": 0.75}, False)
    assert "Gate passed: 75.0% of 4 public seeds" in result.report.read_text()
    with pytest.raises(truetwin.TruetwinError, match="each of exact, loose"):
        _ = result.grade


def test_a_rung_needs_those_below_it():
    ladder = Ladder({"low": {"a": 1}, "high": {"b": 1}}, "high", 0.9)
    metrics = [{"a": 1, "b": 1}, {"a": 1, "b": 2}, {"a": 2, "b": 0}, {"a": float("nan"), "b": 0}]
    assert [ladder.height(EpisodeOutcome(0, each)) for each in metrics] == [2, 1, 0, 0]


@pytest.mark.parametrize("passed", [0, 7, 200])
def test_the_interval_is_wilsons(passed):
    expected = binomtest(passed, 200).proportion_ci(method="wilson")
    assert wilson(passed / 200, 200) == pytest.approx(tuple(expected), abs=1e-6)


def test_held_out_seeds_are_apart_from_public_ones():
    held_out = choose_seeds(500, public=False, seed=0)
    assert len(set(held_out)) == 500
    assert min(held_out) >= PUBLIC_SEEDS > max(choose_seeds(500, public=True, seed=1000))
    assert held_out[:20] == choose_seeds(20, public=False, seed=0) != choose_seeds(20, False, 1)
