"""Training the courier, grading it, and the commands for both."""

import json
import subprocess
import sys
import zipfile
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from support import TESTS
from support.courier import BOARD, Courier, around, flood, network_policy

import truetwin
from truetwin.core.learning.network import Network
from truetwin.core.learning.trainer import jax, jnp
from truetwin.courier import rules
from truetwin.courier.demonstrations import read_demonstrations
from truetwin.courier.learning import layers as courier_layers
from truetwin.courier.learning import navigation
from truetwin.courier.learning.arrival import arrival_loss
from truetwin.courier.learning.layouts import random_layouts
from truetwin.worlds.courier.scenarios import nominal_starts

FIXTURE = TESTS / "fixtures" / "courier-submission-v1.zip"
WITHOUT_JAX = """
import sys
sys.modules["jax"] = sys.modules["optax"] = None
from truetwin.commands.terminal.app import main
main()
"""


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    """The five arrays, and nothing else."""
    folder = truetwin.demonstrate_courier(tmp_path_factory.mktemp("courier") / "demos").out
    for file in folder.glob("*.json"):
        file.unlink()
    return folder


def on_every_cell(state):
    """Return the first episode's (4, 64, 1) legal moves and (64, 1) distances, slowly."""
    own = Courier.of(state, 0)
    cells, away = sorted(BOARD), flood(own.walls, own.target)
    legal = [[beside in away for beside in around(cell)] for cell in cells]
    return np.array(legal).T[..., None], np.array([[away.get(cell, 64)] for cell in cells])


def untrained():
    rng, sizes = np.random.default_rng(0), courier_layers.SIZES
    shapes = pairwise(sizes)
    weights = tuple(rng.normal(0, 0.2, shape).astype(np.float32) for shape in shapes)
    return Network(weights, tuple(rng.normal(0, 0.2, n).astype(np.float32) for n in sizes[1:]))


def test_the_exported_network_is_the_trained_one_and_turns_with_the_board():
    state, network = nominal_starts(["barrier"], np.random.default_rng(0)), untrained()
    layers = list(zip(network.weights, network.biases, strict=True))
    inputs = (state.walls, state.target, on_every_cell(state)[0])
    trained = np.array(jax.jit(courier_layers.move_logits)(layers, inputs))
    exported, own = courier_layers.prescribed(network), Courier.of(state, 0)

    def turned(cell):
        return 7 - cell[1], cell[0]

    for at in BOARD - own.walls:
        walls, depots = frozenset(map(turned, own.walls)), tuple(map(turned, own.depots))
        here = Courier(own.walls, own.depots, own.package, own.destination, at)
        there = Courier(walls, depots, own.package, own.destination, turned(at))
        logits = exported(here.observation())
        assert logits[:4] == pytest.approx(trained[:, 8 * at[0] + at[1], 0], abs=1e-4)
        assert exported(there.observation())[[2, 3, 1, 0]] == pytest.approx(logits[:4], abs=1e-4)
        assert logits[4:].min() > logits[:4].max()


def test_the_gradient_is_that_of_the_chance_of_arriving_without_turning_back():
    state, rng = nominal_starts(["room-like"], np.random.default_rng(1)), np.random.default_rng(2)
    (legal, away), goal = on_every_cell(state), divmod(state.target[0], 8)
    # Moves mostly lead nearer, so that walks beyond the horizon do not matter.
    logits = 3.0 * (away[rules.NEIGHBOURS.T] < away) + rng.normal(0, 0.5, legal.shape)

    def slow(logits):
        odds = (np.exp(logits) * legal).reshape(4, 8, 8)

        @cache
        def chance(cell, before, left):
            if cell == goal or not left:
                return float(cell == goal)
            ways = [(odds[k, *cell], to) for k, to in enumerate(around(cell)) if odds[k, *cell]]
            onward = sum(own * chance(to, cell, left - 1) for own, to in ways if to != before)
            return 0.99 * onward / sum(own for own, _ in ways)

        starts = [k for k in range(64) if away[k, 0] < 64]
        shares = [chance(divmod(k, 8), None, 25) / 0.99 ** away[k, 0] for k in starts]
        return -sum(np.log(share + 0.01) for share in shares) / logits.size

    gradient = jax.jit(jax.grad(arrival_loss))(jnp.asarray(logits), (legal, away))
    for change in rng.normal(0, 1e-4, (3, *logits.shape)):
        expected = (slow(logits + change) - slow(logits - change)) / 2
        assert float((gradient * change).sum()) == pytest.approx(expected, rel=0.01)


def test_self_made_maps_keep_the_rules_and_range_from_scattered_to_long_walls():
    maps = random_layouts(200, np.random.default_rng(0)).reshape(-1, 8, 8)
    for own in maps:
        walls = set(map(tuple, np.argwhere(own).tolist()))
        assert len(walls) == 8
        assert len(flood(walls, min(BOARD - walls))) == 56
    touching = (maps[:, 1:] & maps[:, :-1]).sum((1, 2)) + (maps[..., 1:] & maps[..., :-1]).sum(
        (1, 2)
    )
    assert touching.min() == 0
    assert touching.max() >= 7


@pytest.mark.parametrize("own_maps", [False, True])
def test_only_own_maps_trains_on_more_than_the_demonstrations(
    demos, tmp_path, monkeypatch, own_maps
):
    trained_on = set()

    def spy(sizes, loss, batches, steps, **options):
        for _ in range(steps):
            trained_on.update(walls.tobytes() for walls in next(batches)[0][0])
        return untrained()

    monkeypatch.setattr(navigation, "train", spy)
    out = truetwin.imitate_courier(demos, tmp_path / "s.zip", own_maps=own_maps, steps=300).out
    shown = read_demonstrations(demos).maps.reshape(-1, 8, 8)
    images = {np.rot90(own, k).tobytes() for m in shown for own in (m, m.T) for k in range(4)}
    assert len(trained_on) > 3000
    assert (trained_on <= images) != own_maps
    assert truetwin.grade("courier", policy=out, seeds=1).details["own_maps"] == own_maps


@pytest.mark.slow
def test_a_short_training_beats_cloning_and_can_be_repeated(demos, tmp_path):
    first, second = (
        truetwin.imitate_courier(demos, tmp_path / name, steps=500).out
        for name in ("a.zip", "b.zip")
    )
    assert first.read_bytes() == second.read_bytes()
    assert truetwin.grade("courier", policy=first, seeds=200, public=True).grades["live"].score > 70


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"clone": True, "own_maps": True}, "--clone only copies"),
        ({"steps": 0}, "--steps must be at least 1"),
        ({"seed": -1}, "--seed must not be negative"),
    ],
)
def test_bad_options_for_training_are_refused(demos, tmp_path, options, cause):
    with pytest.raises(truetwin.TruetwinError, match=cause):
        truetwin.imitate_courier(demos, tmp_path / "s.zip", **options)
    assert not list(tmp_path.iterdir())


def test_the_stored_submission_opens_and_scores_as_the_reference_plays_it():
    with zipfile.ZipFile(FIXTURE) as archive, archive.open("policy.npz") as file:
        policy = network_policy(dict(np.load(file)))
    result = truetwin.grade("courier", policy=FIXTURE, seeds=60)
    assert result.details["own_maps"] is True
    for played in result.grades.values():
        starts, stalls = played.scenarios.starts, played.scenarios.stalls
        slow = [Courier.of(starts, k).score(policy, stalls[k]) for k in range(60)]
        assert played.scores == pytest.approx(slow)
        assert played.score > 85


def test_public_held_out_and_demonstrated_maps_differ(demos):
    def maps(**options):
        played = truetwin.grade("courier", policy="planner", seeds=50, **options).grades["live"]
        assert played.delivered.all()
        return {walls.tobytes() for walls in played.scenarios.starts.walls}

    shown = {walls.tobytes() for walls in read_demonstrations(demos).maps}
    assert maps() == maps()
    assert len(maps() | maps(public=True) | maps(seed=1) | shown) == 150 + 440


@pytest.mark.slow
def test_grading_needs_no_jax_and_training_names_the_extra(demos, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", WITHOUT_JAX, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    graded = run(
        "grade", "courier", "--policy", FIXTURE, "--seeds", 100, "--out", "r.html", "--json"
    )
    assert graded.returncode == 0, graded.stderr
    result = json.loads(graded.stdout)
    failed = len(result["live"]["failed"] + result["final"]["failed"])
    assert (tmp_path / "r.html").read_text().count("<figure>") == failed > 0
    refused = run("imitate", "courier", demos, "--out", "s.zip")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "[imitate]" in refused.stderr
    assert "Traceback" not in refused.stderr


@pytest.mark.slow
def test_the_three_commands_and_cloning_beats_chance(cli):
    recorded = cli("demonstrate", "courier", "--out", "demos")
    assert "400 normal and 40 recovery episodes" in recorded.stdout
    options = ["--out", "s.zip", "--clone", "--steps", 400, "--json"]
    assert json.loads(cli("imitate", "courier", "demos", *options).stdout)["maps"] == 440
    graded = cli("grade", "courier", "--policy", "s.zip", "--seeds", 200)
    words = graded.stdout.split()
    assert graded.returncode == 0
    assert (
        20 < float(words[words.index("scattered") + 2]) < 60
    )  # Random weights deliver next to nothing.
    for phrase in ("room-like", "demonstrations' maps only", "not comparable"):
        assert phrase in " ".join(words)
