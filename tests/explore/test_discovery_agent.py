"""The default agent of `solve`, and worlds of the user's own."""

import ast
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import planted
import pytest
from support import ROOT, TESTS

import truetwin
from truetwin.core.progress import silent
from truetwin.errors import WorkbenchError
from truetwin.explore import Scene, Simulator, Stage, Wait, Workbench, discovery, predicate
from truetwin.explore.discovery import agent, experiments
from truetwin.explore.discovery.agent import Faculties, discover
from truetwin.explore.discovery.planner import Planner
from truetwin.worlds import tabletops
from truetwin.worlds.tabletops.session import Session

KILN = ROOT / "examples/kiln.py"
TABLETOPS = Path(tabletops.__file__).parent


@pytest.fixture(scope="module", autouse=True)
def short_searches():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_HASTY", "_USUAL", "_FINAL"):
            patch.setattr(agent, name, [(5, 70)])
        patch.setattr(experiments, "_SEARCH", 50)
        patch.setattr(experiments, "_FILLINGS", 4)
        yield


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kiln") / "run"
    return folder, truetwin.solve(KILN, folder, seed=2)


def journal(folder):
    return [json.loads(line) for line in (folder / "journal.jsonl").read_text().splitlines()]


def words_of(world):
    scenes = [stage.task.scene for stage in world.stages]
    things = [pair for scene in scenes for pair in scene.things.items()]
    sites = [site.rpartition(".")[2] for own in scenes for site in own.sites if "arm" not in site]
    return {*sites, *(w for name, own in things for w in (name, own.kind, *own.features))}


@pytest.mark.slow
def test_the_example_is_solved_by_laws_that_the_report_and_the_model_state(baked):
    folder, result = baked
    assert (result.solved, result.agent) == (True, "discover")
    assert any("the plate has on = 1" in own and "heat rises" in own for own in result.laws)
    assert "heat rises" in (folder / "report.html").read_text()
    truth = truetwin.open_world(KILN, 2).history.environment._world.constants["heating"]
    assert result.unknowns["heat_rate_size"]["value"] == pytest.approx(12 * truth, rel=0.03)
    bench = truetwin.open_world(KILN, 2)
    bench.load(result.model)
    assert set(bench.believed.names) == set(result.unknowns)


@pytest.mark.slow
def test_a_run_that_is_cut_anywhere_goes_on_without_running_the_folders_code(baked, tmp_path):
    lines = (baked[0] / "journal.jsonl").read_bytes().splitlines(keepends=True)
    kinds = [own["event"] for own in journal(baked[0])]
    last = {kind: k for k, kind in enumerate(kinds)}
    for kind in ("laws", "choice"):
        folder = Path(shutil.copytree(baked[0], tmp_path / kind))
        (folder / "journal.jsonl").write_bytes(b"".join(lines[: last[kind] + 1]))
        for file in (folder / "models").iterdir():
            file.write_text("raise SystemExit")
        result = truetwin.solve(KILN, folder, seed=2)
        assert (result.solved, result.steps, result.laws) == (True, baked[1].steps, baked[1].laws)


@pytest.mark.slow
def test_a_run_of_format_1_goes_on_with_its_laws(tmp_path):
    stored = Path(shutil.copytree(TESTS / "fixtures/run-v1-kiln", tmp_path / "v1"))
    result = truetwin.solve(stored / "kiln.py", stored / "discover", seed=2)
    events = journal(stored / "discover")
    assert (result.solved, len(result.laws)) == (True, 2)
    assert "heat rises" in next(own for own in events[:16] if own.get("found"))["found"][0]
    assert result.tasks[0].attempts == 2  # It did not experiment again.


@pytest.mark.slow
def test_it_solves_a_tabletop_whose_every_word_is_another(tmp_path):
    words = sorted(words_of(tabletops.make_world("boil", 1)) | {"burner_switch"}, key=len)
    stems = sorted({re.sub(r"_\d$", "", own) for own in words}, key=len, reverse=True)
    parts = (TABLETOPS / "parts.py").read_text().replace('"on"', '"ON"').replace(".on", ".ON")
    world = (TABLETOPS / "boil.py").read_text().replace('"on"', '"ON"')
    text = parts + re.sub(r"from \S+ import parts\n|parts\.", "", world)
    for k, stem in enumerate(stems):
        text = re.sub(rf"\b{'ON' if stem == 'on' else stem}(?=\b|_[\d{{])", f"q{99 - k}w", text)
    (file := tmp_path / "renamed.py").write_text(text)
    assert not words_of(truetwin.open_world(file, 1).history.environment._world) & set(words)
    result = truetwin.solve(file, seed=1)
    assert result.solved
    assert re.search(r"the q\d+w's q\d+w rises", result.laws[0])


def test_the_agent_holds_no_word_of_any_tabletop():
    words = set(tabletops.NAMES).union(
        *(words_of(tabletops.make_world(n, 0)) for n in tabletops.NAMES)
    )
    for file in Path(discovery.__file__).parent.rglob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text()))
        assert not words & {own.value for own in nodes if isinstance(own, ast.Constant)}, file


@pytest.mark.slow
def test_a_task_without_a_sketch_is_solved_too():
    bench = Workbench(Session(planted.charging(sketched=False), 0))
    assert discover(bench, silent, Faculties()) == ""


def test_without_sketches_a_lucky_win_is_put_off_until_something_is_known():
    world = planted.charging(sketched=False)
    some = predicate("puck")(lambda sim, puck: puck["charge"] - 0.3)
    task = replace(world.stages[0].task, goal=[some("puck")], hold_steps=24)
    bench = Workbench(Session(replace(world, stages=[Stage(task)]), 0))
    assert discover(bench, silent, Faculties()) == ""
    kinds = [own.get("stopped", "")[:18] or own["event"] for own in bench.events]
    assert "laws" in kinds[kinds.index("it is about to win") : -3]


class Fickle(planted.Charger):
    """Only the test's puck lights up, and only after a long charge."""

    def mechanisms(self):
        super().mechanisms()
        puck = self["puck"]
        puck["lit"] = puck["lit"] or puck["size"] * self.lasted("on", self["coil"]["live"]) > 90


@pytest.mark.slow
def test_a_test_that_the_model_cannot_win_is_not_given_up():
    small, large = planted.charging().stages
    lit = predicate("puck")(lambda sim, puck: bool(puck["lit"]))
    large = replace(large, task=replace(large.task, goal=[lit("puck")]))
    world = replace(planted.charging(), physics=Fickle, stages=[small, large])
    assert discover(bench := Workbench(Session(world, 0)), silent, Faculties()) == ""
    assert [own["aim"] for own in bench.events if "aim" in own][-1] == "gamble"


def test_a_failed_prediction_stops_the_plan_and_the_revised_model_mends_it():
    bench = Workbench(Session(planted.charging(), 0))
    assert discover(bench, silent, Faculties()) == ""
    in_test = [own for own in bench.events if own.get("task") == "large"]
    stop = next(own for own in in_test if "charge is not as the model predicted" in own["stopped"])
    revision = bench.events[bench.events.index(stop) + 1]
    assert "The amount depends on the puck's size" in revision["found"][0]
    assert (bench.events[-1]["fits"], bench.events[-1]["explains"]) == (True, False)


class Sparking(Simulator):
    """A large puck makes the coil count, by far too little to see."""

    def mechanisms(self):
        puck, coil = self["puck"], self["coil"]
        puck["charge"] += 0.02 * coil["live"]
        coil["count"] += 1e-4 * puck["size"] * coil["live"]


@pytest.mark.slow
@pytest.mark.parametrize(("most", "explains"), [(1, True), (1e-3, False)])
def test_laws_that_lose_a_test_are_not_said_to_explain(most, explains):
    world, things = planted.charging(), planted.scene().things
    noise = {"position": 0.002, "charge": 0.02, "count": 0.1}
    scene = Scene(planted.MJCF, things, noise=noise, inputs=["coil.live"])
    quiet = predicate("coil")(lambda sim, coil: bool(coil["count"] < most))
    stages = [
        replace(own, task=replace(own.task, scene=scene, rules=[quiet("coil")]))
        for own in world.stages
    ]
    bench = Workbench(Session(replace(world, physics=Sparking, stages=stages), 0))
    assert (discover(bench, silent, Faculties()) == "") == explains
    assert (bench.events[-1]["fits"], bench.events[-1]["explains"]) == (True, explains)
    assert ("a test was lost" in bench.events[-1]["words"]) != explains


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "words"),
    [
        ("curling", "is over the patch, the puck's friction changes"),
        ("leak", "mass changes, in proportion to the bucket's water"),
    ],
)
def test_a_shared_world_is_solved_by_its_true_law_and_its_test_has_no_probe(
    shared, tmp_path, world, words
):
    result = truetwin.solve(shared / f"cases/worlds/{world}.py", tmp_path / "run", seed=1)
    assert result.solved
    assert any(words in own for own in result.laws)
    events = journal(tmp_path / "run")
    test = events[next(k for k, own in enumerate(events) if own.get("status") == "won") :]
    assert {own["aim"] for own in test if "aim" in own} == {"win"}


class Erratic(Simulator):
    """No law of the language tells when it charges, and it never does so by much."""

    def mechanisms(self):
        self["puck"]["charge"] = 0.3 * self["coil"]["live"] * (self.steps**2 % 7 > 1)


@pytest.mark.slow
def test_where_nothing_explains_it_the_agent_says_so_repeats_nothing_and_uses_its_steps():
    bench = Workbench(Session(replace(planted.charging(), physics=Erratic, budget=900), 0))
    assert discover(bench, silent, Faculties()) == "the budget of steps is used up"
    verdict = bench.events[-1]
    assert (verdict["explains"], verdict["fits"]) == (False, False)
    assert verdict["words"].startswith("Nothing that was tried explains it")
    shares = [round(own["shares"][0], 2) for own in bench.events if own.get("aim") == "learn"]
    assert len(set(shares)) == len(shares) > 5


def test_an_experiment_is_chosen_to_part_two_laws_that_fit_alike():
    class Brimful(planted.Charger):
        def mechanisms(self):
            super().mechanisms()
            self["puck"]["charge"] = min(self["puck"]["charge"], 1.6)

    bench = Workbench(Session(planted.charging(), 0))
    bench.load(planted.Charger)
    bench.execute([Wait(16)])
    planner = Planner(bench, True, [Brimful])
    (sketch,) = sketches = bench.task.sketches
    best = planner.best(sketch, 2, 60, [], False, [])
    chosen = max(
        experiments.for_doubts(planner, sketches, best, True, True), key=lambda o: o.rivals
    )
    assert chosen.rivals == 1
    assert (
        planner.play(chosen.plan, None).predicted[-1, bench.task.scene.index("puck.charge")] > 1.6
    )


@pytest.mark.slow
@pytest.mark.parametrize("faculty", ["fitting", "uncertainty", "design"])
def test_each_faculty_can_be_switched_off(faculty):
    bench = Workbench(Session(replace(planted.charging(), budget=500), 0))
    discover(bench, silent, Faculties(**{faculty: False}))
    journal = json.dumps(bench.events)
    assert ('"event": "fit"' in journal) == (faculty != "fitting")
    assert ("An experiment, with no expectation" in journal) == (faculty == "design")
    assert ("of 1 fresh draws" in journal) == (faculty == "uncertainty")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("def make(", "def build(", r"kiln.py must define make\(rng\)"),
        ("def make(rng)", "def make()", "kiln.py: make.* takes 0"),
        ("    return World(", "    World(", "must return a World, not None"),
        ('{"heating":', '{"heat":', r"kiln.py, line \d+: .*one constant for each"),
        ('baked("tile")', 'baked("brick")', "no 'brick'"),
        ('tile["heat"] - 0.8', "sim.heating - 0.8", r"line \d+: AttributeError"),
        ('Pick("tile")', 'Pick("brick")', "must be one of"),
        ('return [Pick("tile")', 'return ["tile"', "must return a list of skills"),
        ('"tile.heat": heat', '"tile.cracked": 1', "breaks the rule whole"),
    ],
)
def test_a_faulty_world_is_refused_before_anything_is_written(tmp_path, old, new, cause):
    assert old in KILN.read_text()
    (file := tmp_path / "kiln.py").write_text(KILN.read_text().replace(old, new))
    with pytest.raises(WorkbenchError, match=cause):
        truetwin.solve(file, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_world_file_may_be_named_in_capitals(tmp_path):
    assert truetwin.open_world(str(shutil.copy(KILN, tmp_path / "KILN.PY"))).task.training


@pytest.mark.slow
def test_a_run_is_not_resumed_in_an_edited_world(baked, tmp_path):
    (file := tmp_path / "kiln.py").write_text(KILN.read_text().replace("0.02)}", "0.03)}"))
    with pytest.raises(WorkbenchError, match=r"digest.*--force"):
        truetwin.solve(file, shutil.copytree(baked[0], tmp_path / "run"), seed=2)
