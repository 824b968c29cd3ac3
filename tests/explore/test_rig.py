"""`solve` on a rig: here another process, whose commands arrive late."""

import runpy
from dataclasses import replace

import pytest
from support import ROOT

import truetwin
from truetwin.errors import OutputError, WorkbenchError
from truetwin.explore import RigWorld, Set, Simulator, Wait, read_trace, unknown

RIG = ROOT / "examples/rig/rig.py"


class Motor(Simulator):
    pull = unknown(0.05, 5)
    drag = unknown(0.1, 10)

    def setup(self):
        self["cart"].set_damping(self.drag)

    def mechanisms(self):
        self["cart"].drive("rail", self.pull * self["cart"]["volts"])


class Watched:
    """Notes all that a rig is told, and can be made to fail."""

    def __init__(self, rig, fault=None, at=40):
        self.rig, self.fault, self.at, self.told = rig, fault, at, []

    def observe(self):
        if self.fault and len(self.told) > self.at and self.told[-1] not in (0, "reset"):
            return self.fault()
        return self.rig.observe()

    def act(self, commands):
        self.told.append(commands["cart.volts"])
        self.rig.act(commands)

    def reset(self, task):
        self.told.append("reset")
        self.rig.reset(task)

    def close(self):
        self.told.append("close")
        self.rig.close()


def watched(**options):
    world = runpy.run_path(str(RIG))["make"](None)
    return replace(world, rig=Watched(world.rig, **options))


@pytest.mark.slow
def test_the_laws_of_a_rig_in_another_process_are_found_and_its_tasks_won(cli, tmp_path):
    done = cli("solve", RIG, "--out", "run")
    assert done.returncode == 0, done.stderr
    assert "in proportion to the cart's volts" in " ".join(done.stdout.split())
    assert "This was run on a rig" in (tmp_path / "run/report.html").read_text()
    (world := watched()).rig.close()
    files = sorted((tmp_path / "run/recordings").iterdir())
    bench = truetwin.explore.Workbench([read_trace(own, world.tasks[0].scene) for own in files])
    bench.load(Motor)
    assert bench.fit().values == pytest.approx({"pull": 0.4, "drag": 1.2}, rel=0.03)


def test_a_given_model_wins_and_the_rig_is_at_rest_before_each_reset_and_at_the_end():
    world = watched()
    assert truetwin.solve(world, agent=Motor.given({"pull": 0.4, "drag": 1.2})).solved
    told = world.rig.told
    assert told[-1] == "close"
    assert all(told[k - 1] == 0 for k in range(1, len(told)) if isinstance(told[k], str))


def interrupted():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [
        (interrupted, KeyboardInterrupt, None),
        (lambda: 1 / 0, WorkbenchError, r"The rig failed at step \d+. ZeroDivisionError"),
        (lambda: {"cart.x": 0}, WorkbenchError, "no column 'cart.x'"),
        (lambda: [0.1], WorkbenchError, "returns a dict"),
    ],
)
def test_a_run_that_fails_with_the_motor_on_switches_it_off(fault, error, cause):
    world = watched(fault=fault, at=20)
    with pytest.raises(error, match=cause):
        truetwin.solve(world, agent=Motor.given({"pull": 0.4, "drag": 1.2}))
    assert world.rig.told[-2:] == [0, "close"]
    assert world.rig.told[-3] != 0


@pytest.mark.parametrize("force", [False, True])
def test_what_a_rig_did_is_never_done_again_or_discarded(tmp_path, force):
    agent = Motor.given({"pull": 0.4, "drag": 1.2})
    truetwin.solve(watched(), tmp_path / "run", agent=agent)
    before, world = (tmp_path / "run/journal.jsonl").read_bytes(), watched()
    with pytest.raises(OutputError, match="neither resumed nor replaced"):
        truetwin.solve(world, tmp_path / "run", agent=agent, force=force)
    assert (world.rig.told, (tmp_path / "run/journal.jsonl").read_bytes()) == (["close"], before)


def test_a_command_is_seen_as_late_as_the_scene_says():
    bench = truetwin.open_world(world := watched())
    bench.execute([Set("cart.volts", 2), Wait(3), Set("cart.volts", 0), Wait(2)])
    world.rig.close()
    assert bench.recordings[0]["cart.volts"].tolist() == [0, 0, 0, 2, 2, 2, 2, 0]


def test_what_is_no_rig_is_refused():
    with pytest.raises(WorkbenchError, match="needs the methods observe"):
        RigWorld(object(), [])
