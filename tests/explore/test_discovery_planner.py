"""Discovery's planner, on models that are given."""

import math

import numpy as np
import planted
import pytest

from truetwin.explore import (
    Between,
    Pick,
    Scene,
    Set,
    Simulator,
    Sketch,
    Stage,
    Task,
    Thing,
    Wait,
    Workbench,
    World,
    predicate,
    unknown,
)
from truetwin.explore.discovery.improvising import improvised
from truetwin.explore.discovery.planner import Planner
from truetwin.explore.discovery.precedent import Precedent
from truetwin.worlds.tabletops import make_world
from truetwin.worlds.tabletops.session import Session


def test_a_plan_costs_more_the_further_it_goes_beyond_what_practice_saw():
    bench = Workbench(Session(planted.idle(planted.Charger), 0))
    bench.load(planted.Charger)
    bench.execute(planted.pulse(None, 50))
    bench.reset()
    planner, precedent = Planner(bench, doubtful=False), Precedent(bench)
    runs = (planner.play(planted.pulse(None, on), None) for on in (30, 50, 65, 80))
    costs = [precedent.cost(bench.task.scene, own.predicted) for own in runs]
    assert costs[0] == costs[1] == 0 < costs[2] < costs[3]


class Brimming(planted.Charger):
    def mechanisms(self):
        super().mechanisms()
        self["puck"]["charge"] = min(self["puck"]["charge"], 0.91)


def test_a_plan_costs_more_if_it_runs_into_a_limit():
    bench = Workbench(Session(planted.idle(Brimming), 0))
    bench.load(Brimming)
    bench.execute(planted.pulse(None, 50))
    bench.reset()
    planner, precedent = Planner(bench, doubtful=False), Precedent(bench)
    short, full = (planner.play(planted.pulse(None, on), None).predicted for on in (40, 50))
    assert precedent.cost(bench.task.scene, short) == 0 < precedent.cost(bench.task.scene, full)


def test_shares_that_are_known_to_win_are_kept_without_a_search():
    bench = Workbench(Session(planted.charging(), 0))
    bench.load(planted.Charger)
    bench.execute([Wait(16)])
    (sketch,), known = bench.task.sketches, np.array([0.32])
    before = bench.replayer.rollouts
    best = Planner(bench, doubtful=False).best(sketch, 1, 100, [known], False, [known])
    assert (best.shares, best.rehearsal.success) == (known, 1)
    assert bench.replayer.rollouts - before < 10
    best = Planner(bench, doubtful=False).best(sketch, 1, 100, [], False, [known / 2])
    assert best.rehearsal.success == 1


class Combination(Simulator):
    """The first key comes nearest alone, and spoils all. Only the last two together open it."""

    def mechanisms(self):
        puck, keys = self["puck"], [self["coil"][f"key_{k}"] for k in range(8)]
        self.memory["turned"] = np.maximum(self.memory["turned"], keys)
        first, *others, last_but_one, last = self.memory["turned"]
        puck["charge"] = 0.8 if first else 0.1 * (last_but_one + last) + 0.8 * last_but_one * last
        puck["charge"] *= bool(first) or not any(others)


def test_improvising_gets_past_a_move_that_comes_near_and_leads_nowhere():
    keys = {f"key_{k}": 0 for k in range(8)}
    things = {"coil": Thing("coil", keys), "puck": Thing("puck", {"charge": 0})}
    scene = Scene(planted.MJCF, things, inputs=[f"coil.{own}" for own in keys])
    full = predicate("puck")(lambda sim, puck: 10 * (puck["charge"] - 0.9))
    world = World(Combination, {}, [Stage(Task("open", scene, [full("puck")]))])
    (bench := Workbench(Session(world, 0))).load(Combination)
    planner = Planner(bench, doubtful=False)
    found = improvised(planner, lambda plan: planner.play(plan, None), (), 150_000)
    assert planner.play(planner.plan(*found), None).status == "won"


def test_a_row_is_done_to_a_things_likes_only_where_that_is_a_move():
    """No domino can be put by itself."""
    (bench := Workbench(Session(make_world("domino", 0), 0))).load(Simulator)
    planner = Planner(bench, doubtful=False)
    hint, tried = ("put 'blue_1' by 'blue_2'", np.full(3, 0.9)), []

    def attempt(plan):
        tried.append([own.thing for own in plan if isinstance(own, Pick)])
        return planner.play([Wait(8)], None)

    improvised(planner, attempt, [hint], 200)
    assert tried[:2] == [["blue_1"], ["blue_1", "green", "purple", "blue_3", "blue_4"]]


class Dial(Simulator):
    """Two inputs in a row must lie in a small disc, and a miss says nothing of where that is."""

    dial_reach_m = unknown(0.005, 0.08, "m")

    def mechanisms(self):
        pair = self.memory["last"], self["coil"]["live"]
        self.memory["last"] = pair[1]
        if math.dist(pair, (0.71, 0.33)) < self.dial_reach_m:
            self["puck"]["lit"] = 1


@predicate("puck")
def lit(sim, puck):
    return bool(puck["lit"])


@pytest.mark.slow
def test_a_short_reach_is_hit_more_often_by_way_of_longer_ones():
    def dial(sim, first, second):
        return [Set("coil.live", first), Set("coil.live", second)]

    sketch = Sketch(dial, first=Between(0, 1), second=Between(0, 1))
    task = Task("dial", planted.scene(), [lit("puck")], sketches=[sketch], hold_steps=1)
    led = unled = 0
    for seed in range(12):
        bench = Workbench(Session(World(Dial, {"dial_reach_m": 0.02}, [Stage(task)]), 0), seed=seed)
        bench.load(Dial)
        planner = Planner(bench, doubtful=False)
        led += planner.best(sketch, 1, 100, planner.leads(sketch, []), False, []).rehearsal.success
        unled += planner.best(sketch, 1, 340, [], False, []).rehearsal.success
    assert led >= 9 > unled
