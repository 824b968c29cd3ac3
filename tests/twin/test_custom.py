"""A user's own mechanisms, and the rule that a twin never runs code by itself."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.twins import make_twin, waves

import truetwin
from truetwin import mechanism
from truetwin.robots.builtin import without_model
from truetwin.twin.custom import load_mechanisms
from truetwin.twin.effect import Effect
from truetwin.twin.store import write_twin

HEAD = """
import math, pathlib
from truetwin.mechanism import *
pathlib.Path(__spec__ or "ran").touch()

class Warmth(Mechanism):
    name = "warmth"
    size = parameter("1", 0, 2, 0.3)
"""
GOOD = """
    memory = ("heat",)

    def torque(self, joint, torque):
        self.heat = self.heat + joint.step_s * tanh(abs(torque))
        return torque * exp(-self.size * self.heat)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_file(body):
        (tmp_path / "mine.py").write_text(HEAD + body)
        return tmp_path / "mine.py"

    return write_file


def test_it_runs_alike_on_both_engines_and_only_when_named(write, tmp_path):
    file, plain = write(GOOD), make_twin(without_model(["a"], [False]))
    (warmth,) = load_mechanisms([file])
    twin = replace(plain, effects=(*plain.effects, Effect(warmth, "a", {"size": 0.5})))
    episodes = [waves(twin.robot)]
    (expected,) = twin.predict(episodes, engine="mujoco")
    assert np.abs(expected - plain.predict(episodes)[0]).max() > 0.02

    (tmp_path / "twin").mkdir()
    write_twin(twin, tmp_path / "twin")
    (tmp_path / "ran").unlink()
    with pytest.raises(truetwin.TruetwinError, match=r"'warmth'.*--mechanism"):
        truetwin.load_twin("twin")
    assert not (tmp_path / "ran").exists()
    reopened = truetwin.load_twin("twin", mechanisms=[file])
    np.testing.assert_allclose(reopened.predict(episodes)[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("    def torque(self, j, t): return t if j.velocity > 0 else -t", "line 9: .*Use where"),
        ("    def torque(self, j, t): return math.sin(t)", "line 9: TypeError.*truetwin.mechanism"),
        ("    def torque(self, j, t): t * self.size", "must return a number"),
        ("    def torque(self, j, t): self.last = t; return t * self.size", "list it in `memory`"),
        ("    def torqe(self, j, t): return t * self.size", "has no effect"),
        ("    name = 'servo'", "`name` of its own"),
        ("    other = parameter('1', 3, 2, 1)", "low < high"),
        ("    def (", "SyntaxError"),
    ],
)
def test_a_faulty_file_is_explained_before_any_fit(write, body, cause):
    with pytest.raises(truetwin.TruetwinError, match=rf"mine\.py.*{cause}"):
        truetwin.fit("no logs needed", mechanisms=[write(body)])


@pytest.mark.parametrize("name", ["exp", "tanh", "sin", "cos"])
def test_the_helpers_agree_with_math(name):
    for x in np.linspace(-12, 12, 97).tolist():
        assert getattr(mechanism, name)(x) == pytest.approx(
            getattr(math, name)(x), rel=1e-8, abs=1e-12
        )


def test_a_subclass_keeps_what_it_inherits(write):
    file = write(
        GOOD
        + """
class Tiring(Warmth):
    name = "tiring"
    memory = ("age",)
    drag = parameter("N m", 0, 1, 0.1)

    def friction(self, joint, bound):
        self.age = self.age + joint.step_s
        return bound + self.drag * self.age

class Shared(ArmMechanism):
    push = parameter("N m", 0, 1, 0.1)

    def load(self, arm, torque):
        return torque + self.push

class Wind(Shared):
    name = "wind"

from truetwin.twin.mechanisms.link_mass import LinkMass

class Cable(LinkMass):
    name = "cable"
"""
    )
    warmth, tiring, wind, cable = load_mechanisms([file])
    assert list(tiring.parameters()) == ["size", "drag"]
    assert (wind.touches(), cable.is_local(), tiring.is_local()) == (True, False, True)

    plain = make_twin(without_model(["a"], [False]))
    base, derived = (
        replace(plain, effects=(*plain.effects, Effect(kind, "a", {"size": 0.5, **more})))
        for kind, more in ((warmth, {}), (tiring, {"drag": 0.0}))
    )
    episodes = [waves(plain.robot)]
    np.testing.assert_allclose(derived.predict(episodes), base.predict(episodes), atol=1e-5)
