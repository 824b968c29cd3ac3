"""`truetwin mcp`, through the official client and real pipes."""

import base64
import io
import json
import re
import shutil
import sys
from contextlib import contextmanager

import av
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from support import ROOT
from support.chat import KILN_MODEL, KILN_PLANNING, KILN_TRIAL

from truetwin.explore.assistant.manuals import manual

KILN = ROOT / "examples/kiln.py"

pytestmark = pytest.mark.usefixtures("bubblewrap")


class Tools:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def result(self, tool, /, **arguments):
        return self.portal.call(self.client.call_tool, tool, arguments)

    def __call__(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.content[0].text

    def refusal(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text

    def names(self):
        return {own.name for own in self.portal.call(self.client.list_tools).tools}


@contextmanager
def served(workspace, *flags, mode="auto"):
    arguments = ["-m", "truetwin", "mcp", "--workspace", str(workspace), *map(str, flags)]
    client = Client(StdioServerParameters(command=sys.executable, args=arguments), mode=mode)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Tools(portal, client)


def snippets(topic):
    blocks = re.findall(r"( *)```python\n(.*?) *```", manual(topic), re.DOTALL)
    return [re.sub(f"(?m)^{indent}", "", code) for indent, code in blocks]


@pytest.mark.slow
def test_a_client_solves_a_world_across_a_restart_of_the_server(tmp_path):
    with served(tmp_path, "--world", KILN, mode="legacy") as tools:
        assert "start_world" not in tools.names()
        assert "a button that flips plate.on" in tools("observe")
        assert "Place(x, y, z, yaw=0.0)" in tools("list_skills")
        assert "Ran 5 of 5" in tools("execute_plan", plan=KILN_TRIAL, why="Does the plate heat?")
        assert "tile.heat departs" in tools("run_python", code="print(bench.residuals()[0])")
        tools("edit_model", code=KILN_MODEL)
        assert tools("run_python", code="bench.fit(); bench.residuals()") == "[]"
        tools("reset")
    with served(tmp_path, "--world", KILN) as tools:
        assert tools("run_python", code="bench.stale, len(bench.recordings)") == "(False, 2)"
        plan = tools("run_python", code=KILN_PLANNING).splitlines()
        assert "Task: a warm tile" in tools("execute_plan", plan=plan)
        assert "cannot be reset" in tools.refusal("reset")
        tools("invoke_skill", call="Wait(16)")
        plan = tools("run_python", code=KILN_PLANNING).splitlines()
        assert "all tasks are won" in tools("execute_plan", plan=plan)
        assert "over" in tools.refusal("invoke_skill", call="Wait(1)")
    result = json.loads((tmp_path / "runs/kiln-0/run.json").read_text())["result"]
    assert (result["solved"], result["agent"]) == (True, "mcp")
    assert "Does the plate heat?" in (tmp_path / "runs/kiln-0/report.html").read_text()


@pytest.fixture(scope="module")
def boil(tmp_path_factory, bubblewrap):
    with served(tmp_path_factory.mktemp("workspace")) as tools:
        assert "start_world" in tools.refusal("observe")
        assert "no world" in tools.refusal("start_world", name=str(KILN))
        tools("start_world", name="boil", seed=3)
        yield tools


def steps(tools):
    return int(re.search(r"(\d+) of [\d,]+ steps are used", tools("observe"))[1])


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        (["Wait(3)", "Fly(1)"], "no skill Fly"),
        (["Wait(3)", "Pick()"], "Pick(thing, height_m=0.0)"),
        (["Wait(3)", "Pick('sofa')"], "must be one of"),
        (["Wait(print(1))"], "plain numbers"),
        (["Wait(3, expect=7)"], "plain numbers"),
        (["Wait(1e999)"], "whole number"),
        (["Wait(3", "wait"], "not one call"),
        (["Wait(3)", "Wait(3, expect='sung(jug_1)')"], "no predicate sung"),
        (["# nothing"], "empty"),
        ("Wait(3)", "valid list"),
    ],
)
def test_a_slip_in_a_plan_costs_no_step(boil, plan, cause):
    before = steps(boil)
    assert cause in boil.refusal("execute_plan", plan=plan)
    assert steps(boil) == before


def test_a_learned_predicate_that_fails_stops_a_plan(boil):
    code = snippets("world")[1].replace("cell", "jug").replace('"charge"', '"water"')
    assert "charged(jug_1) is False at first" in boil("edit_predicates", code=code)
    before, plan = (
        steps(boil),
        ["Wait(2, expect='not charged(jug_1)')", "Wait(3, expect='charged(jug_1)')"],
    )
    assert "charged(jug_1) was expected" in boil("execute_plan", plan=[*plan, "Wait(50)"])
    assert steps(boil) == before + 5


def test_raw_steps_move_the_arm(boil):
    before = steps(boil)
    assert "one finite number for each" in boil.refusal("step", action=[0.4])
    assert "arm: x=0.37 y=0.02" in boil("step", action=[0.37, 0.02, 0.3, 0, 0, 0], repeat=12)
    assert steps(boil) == before + 12


def test_the_manuals_model_loads_and_a_faulty_edit_leaves_it(boil):
    assert "mass_kg, charging" in boil("edit_model", code=snippets("world")[0])
    assert "model.py, line 8" in boil.refusal("edit_model", code=KILN_MODEL)
    assert boil("read_file", path="model.py") == snippets("world")[0]
    assert boil("run_python", code="bench.believed.names") == "('mass_kg', 'charging')"
    sketch = snippets("world")[2].replace("cell_1", "jug_1").replace("dock", "burner")
    assert "Pick(" in boil("run_python", code=sketch.replace("0.05)))", "0.05)), 2, 1)"))


def test_python_has_the_goal_but_no_sketch_no_truth_and_no_hands(boil):
    assert boil("run_python", code="bench.task.sketches") == "()"
    assert boil("run_python", code="bench.belief().probability(bench.task.goal[0])") == "0.0"
    assert "ModuleNotFound" in boil.refusal("run_python", code="import truetwin.worlds.tabletops")
    assert boil("run_python", code="import os; os.listdir('runs')") == "[]"
    assert "cannot act" in boil.refusal("run_python", code="bench.execute([Wait(1)])")


def test_render_gives_a_png_that_follows_the_camera(boil):
    frames = []
    for azimuth in (0, 90):
        image = boil.result("render", azimuth_deg=azimuth).content[1]
        with av.open(io.BytesIO(base64.b64decode(image.data))) as file:
            frames.append(next(file.decode(video=0)).to_ndarray(format="rgb24"))
    assert frames[0].shape == (480, 640, 3)
    assert (frames[0] != frames[1]).mean() > 0.05


def test_an_assistant_writes_a_mechanism_for_a_real_log(shared, tmp_path):
    shutil.copytree(shared / "data/so101_sandrini", tmp_path / "logs")
    logs = {"logs": ["logs"], "reading": {"episodes": "0:3"}}
    with served(tmp_path) as tools:
        assert json.loads(tools("inspect", **logs))["robot"] == "so101"
        assert "outside the workspace" in tools.refusal("inspect", logs=[str(shared)])
        assert "outside the workspace" in tools.refusal("fit", **logs, out="../twin")
        study, mechanism = snippets("arm")
        tools("write_file", path="cable.py", text=f"print('hello')\n{mechanism}")
        tools("write_file", path="bad.py", text=mechanism.replace("joint.position", "joint.x"))
        assert "bad.py, line 12" in tools.refusal("fit", **logs, mechanisms=["bad.py"])
        fit = json.loads(tools("fit", **logs, mechanisms=["cable.py"], search=False))
        errors = {key: fit["held_out"][key]["arm"]["mae"] for key in ("before", "after")}
        assert errors["after"] < errors["before"]
        assert isinstance(fit["unexplained"], list)
        assert "times closer" in fit["verdict"]
        assert "Pass force to replace it" in tools.refusal("fit", **logs)
        assert "reading.episodes" in tools.refusal(
            "inspect", logs=["logs"], reading={"episodes": 8}
        )
        replay = json.loads(
            tools("replay", twin="twin", **logs, mechanisms=["cable.py"], out="p.csv")
        )
        assert replay["episodes"] == 3
        code = study.replace('twin("twin")', 'twin("twin", mechanisms=["cable.py"])')
        assert tools("run_python", code=f"{code}error.shape[1]").endswith("6")
        tools("probe", out="next.csv", twin="twin", seconds=8, mechanisms=["cable.py"])
        assert {"next.csv", "p.csv", "twin/"} <= set(tools("read_file").splitlines())
