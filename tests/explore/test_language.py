"""The language of laws: its types, and that its code, its series and its stored form agree."""

import json
import shutil
import subprocess
import sys

import numpy as np
import planted
import pytest
from support import ROOT, TESTS

from truetwin.core import user_code
from truetwin.explore import Scene, Set, Simulator, Thing, Wait, Workbench
from truetwin.explore.discovery import offers
from truetwin.explore.discovery.feature_channel import FeatureChannel
from truetwin.explore.discovery.forms import (
    changes,
    clocks,
    distances,
    flags,
    forces,
    operators,
    readings,
    settings,
    thresholds,
    welds,
)
from truetwin.explore.discovery.guidance import guided
from truetwin.explore.discovery.language.laws import Law
from truetwin.explore.discovery.language.source import Source
from truetwin.explore.discovery.migration import from_format_1
from truetwin.explore.discovery.offers import OTHER, SUBJECT, Incident, named
from truetwin.explore.discovery.pairs import Member, Pairs
from truetwin.explore.discovery.trial import Trial
from truetwin.explore.discovery.vocabulary import vocabulary_of
from truetwin.worlds.tabletops.session import Session

PLAN = [Wait(5), *planted.pulse(None, 25, 12), *planted.pulse(None, 20, 15)]
LIVE = flags.on(OTHER, text="live")


class Busy(planted.Puff):
    def mechanisms(self):
        super().mechanisms()
        self["coil"]["count"] += 0.02 * self["coil"]["live"] + 0.003


@pytest.fixture(scope="module")
def filmed():
    """A recording, and its footage under the truth."""
    (bench := Workbench(Session(planted.idle(Busy, oriented=True), 1))).execute(PLAN)
    (trace,), replayer = bench.recordings, bench.replayer
    predicted = replayer.predict(Busy, {}, trace)
    return bench, guided(
        lambda: replayer.start(Busy, {}, trace, None), trace, predicted, replayer
    ).footage


def beside_the_truth(bench, theory, column):
    """Replay with the laws acting after the truth's."""
    physics = (source := Source(theory)).model(all_unknown=True).physics
    both = type("Both", (physics, Busy), {})
    both.mechanisms = lambda sim: [own.mechanisms(sim) for own in (Busy, physics)]
    trace = bench.recordings[0]
    return bench.replayer.predict(both, source.values(), trace)[:, trace.scene.index(column)]


def test_parts_of_the_wrong_sort_or_unit_are_refused():
    height, count = readings.coordinate(SUBJECT, text="z"), readings.feature(OTHER, text="count")
    with pytest.raises(TypeError, match="m and count cannot be subtracted"):
        readings.difference(height, count)
    with pytest.raises(TypeError, match="takes an angle"):
        operators.sine(height)
    with pytest.raises(TypeError, match="takes number"):
        operators.square(LIVE)


def test_an_amount_has_the_unit_that_makes_its_law_sound():
    drag = forces.force(SUBJECT, forces.heading(SUBJECT))
    law = Law("puck", drag, factors=(operators.square(readings.speed(SUBJECT)),), amounts=(-0.1,))
    water = operators.root(readings.feature(SUBJECT, text="water"))
    leak = Law("can", changes.rate(SUBJECT, text="water"), factors=(water,), amounts=(-0.1,))
    declared = Source((law, leak)).model().physics.parameters().values()
    assert [own.unit for own in declared] == ["N s^2/m^2", "water^0.5/s"]


def test_the_series_of_all_that_is_offered_equals_its_code(filmed):
    bench, footage = filmed
    kinds, names = vocabulary_of(bench.recordings), set()
    pairs = Pairs([footage], kinds, "puck", "coil")
    incident = Incident(pairs, Member(0, "puck", "coil"), 12, 30, "", np.sin(np.arange(80.0)))
    counts = changes.rate(SUBJECT, text="charge")
    cases = [((own.expression,), ()) for own in offers.CONDITIONS.offered(incident)]
    cases += [own[1:3] for own in offers.TIMINGS.offered(incident, (LIVE,))]
    cases += [
        ((), (own,)) for q in incident.quantities for own, _ in offers.FACTORS.offered(incident, q)
    ]
    for when, factors in cases:
        law = Law("puck", counts, "coil", when, factors, (1.0,))
        if not (used := {own.name for own in law.nodes()}) <= names:
            names |= used
            expected = np.cumsum(pairs.amounts(law) * pairs.steps_s)
            found = beside_the_truth(bench, (law,), "puck.charge")
            assert found - found[0] == pytest.approx(expected, rel=1e-6, abs=1e-9), law
    assert len(names) > 30


@pytest.mark.parametrize("timing", ["", "age", "total"])
def test_the_fast_replay_of_a_feature_equals_the_written_model(filmed, timing):
    bench, footage = filmed
    gap = distances.level_distance(distances.origin(SUBJECT), distances.origin(OTHER))
    when = LIVE, distances.near(gap, value=0.66)
    when = (
        (clocks.passed(getattr(clocks, timing)(clocks.all_of(when)), value=0.3),)
        if timing
        else when
    )
    dead = flags.off(named(text="coil"), text="live")
    theory = (
        Law("puck", changes.rise(SUBJECT, text="charge", value=0.5), "coil", when, (), (0.9,)),
        Law("puck", changes.rate(SUBJECT, text="charge"), "", (dead,), (), (-0.1,)),
    )
    charge = beside_the_truth(bench, theory, "puck.charge")
    kinds, seen = vocabulary_of(bench.recordings), {(0, "puck"): charge}
    channel = FeatureChannel([footage], kinds, ("puck", "charge"), seen, 1.0, ())
    assert charge.max() == 0.5 > charge[-1]
    assert channel.predicted(theory) == pytest.approx(charge, abs=1e-12)


def test_a_law_survives_the_journal_and_a_forged_one_is_refused():
    high = thresholds.above(readings.tilt(SUBJECT), value=0.3, spread=1)
    law = Law("a", welds.weld(SUBJECT, OTHER), "b", (clocks.passed(clocks.age(high), value=2),))
    stored = json.loads(json.dumps(law.to_dict()))
    assert Law.from_dict(stored) == law
    with pytest.raises(KeyError):
        Law.from_dict(stored | {"effect": ["__import__('os')", [], "", 0, 0]})


@pytest.mark.parametrize(
    "case",
    json.loads((TESTS / "fixtures/laws-v1.json").read_text()).items(),
    ids=lambda own: own[0],
)
def test_laws_of_format_1_move_things_as_the_model_that_was_written_of_them_did(filmed, case):
    (bench, _), stored = filmed, case[1]
    (trace,) = traces = bench.recordings
    old = bench.replayer.predict(
        user_code.run(stored["model"], "old").Discovered, stored["values"], trace
    )
    trial = Trial(traces, vocabulary_of(traces), bench.replayer)
    assert np.abs(old - trial.predicted((), 0)).max() > 0.1
    # A decay now counts its first step too.
    assert trial.predicted(from_format_1(stored["laws"], traces), 0)[:, :9] == pytest.approx(
        old[:, :9], abs=0.1 if "decaying" in case[0] else 0.003
    )


def test_names_from_a_scene_stay_names_in_the_written_model():
    odd, word = 'class"""\nraise SystemExit #\\', "2 é'\"){0} and [a|b]"
    mjcf = """<mujoco><worldbody>
      <body name="a b"><freejoint/><geom size="0.1"/></body>
      <body name="self" pos="1 0 0"><freejoint/><geom size="0.1"/></body>
    </worldbody></mujoco>"""
    scene = Scene(mjcf, {"a b": Thing(odd, {word: 0}), "self": Thing("self", {"min": 1})})
    pull, is_set = (
        forces.force(SUBJECT, forces.towards(SUBJECT, OTHER)),
        flags.on(SUBJECT, text=word),
    )
    timed = clocks.passed(clocks.age(clocks.all_of((is_set, is_set))), value=0.01)
    theory = (
        Law(
            odd, changes.latch(SUBJECT, text=word, value=1), "self", (flags.on(OTHER, text="min"),)
        ),
        Law(odd, pull, "self", (timed,), (readings.feature(SUBJECT, text=word),), (1.0,)),
        Law("self", welds.weld(SUBJECT, OTHER), odd, (flags.on(named(text="a b"), text=word),)),
        Law(
            odd,
            settings.mass(SUBJECT),
            amounts=(2.0,),
            per=readings.name_of(SUBJECT),
            cases=("a b",),
        ),
    )
    sim = Source(theory).model().physics(scene)
    sim.step(sim.action)
    assert sim["a b"][word] == 1
    assert sim["self"].is_welded_to(sim["a b"])


def test_a_brief_parameter_lasts_one_step_and_then_the_lasting_one_is_back():
    class Patchy(Simulator):
        def setup(self):
            self["cart"].set_damping(0.3)

        def mechanisms(self):
            if self["coil"]["live"]:
                self["cart"].set_damping(2.0, briefly=True)
                self["cart"].set_mass(1.5, briefly=True)

    class Plain(Simulator):
        def setup(self):
            self.mechanisms()

        def mechanisms(self):
            self["cart"].set_damping(2.0 if self["coil"]["live"] else 0.3)
            self["cart"].set_mass(1.5 if self["coil"]["live"] else 0.5)

    sims = [own(planted.braked().tasks[0].scene) for own in (Patchy, Plain)]
    for sim in sims:
        for skill in (Set("motor", 1), *PLAN):
            for action in skill.actions(sim):
                sim.step(action)
    assert sims[0]["cart"]["rail"] == sims[1]["cart"]["rail"] > 0.1


NEW_FORM = """
import numpy as np
from truetwin.explore.discovery.language.expressions import Form
from truetwin.explore.discovery.offers import FACTORS, Offer

teeth = Form("teeth", ("number",), "number", "{0} % 0.3", "a sawtooth in {0}", lambda _, x: x % 0.3)

@FACTORS
def _teeth(incident, quantity):
    yield Offer(teeth(quantity.expression), 3.0)
"""
USE = """
import planted
from truetwin.explore import Wait, Workbench
from truetwin.explore.discovery.theorist import Theorist
from truetwin.worlds.tabletops.session import Session

class Ratchet(planted.Simulator):
    def mechanisms(self):
        self["coil"]["count"] += 0.013 * self["coil"]["live"]
        self["puck"]["charge"] += 0.3 * (self["coil"]["count"] % 0.3)

bench = Workbench(Session(planted.idle(Ratchet), 1))
bench.execute([Wait(16), *planted.pulse(None, 40, 20), *planted.pulse(None, 30, 20)])
Theorist(bench, fitting=False).revise()
print(bench.model.text)
"""


@pytest.mark.slow
def test_a_new_form_is_one_file(tmp_path):
    shutil.copytree(ROOT / "src/truetwin", tmp_path / "truetwin")
    shutil.copy(TESTS / "planted.py", tmp_path)
    (tmp_path / "truetwin/explore/discovery/forms/teeth.py").write_text(NEW_FORM)
    model = subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path, text=True)
    assert "a sawtooth in the coil's count" in " ".join(model.split())
    assert 'coil["count"] % 0.3' in model
