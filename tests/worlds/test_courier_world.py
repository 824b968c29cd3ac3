"""The courier's rules, maps and scores, against a slow reference."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from support.courier import BOARD, Courier, around, flood

import truetwin
from truetwin.courier import rules
from truetwin.courier.routes import UNREACHABLE, connected, distances, plan, shortest_delivery
from truetwin.worlds.courier.evaluation import observing, play
from truetwin.worlds.courier.scenarios import SPLITS, Scenarios, draw_scenarios, nominal_starts


def scenarios(split, count, seed=0):
    return draw_scenarios(SPLITS[split], count, np.random.default_rng(seed))


def copies(states):
    return [Courier.of(states, k) for k in range(len(states))]


def maps_of(family, count=100):
    return copies(nominal_starts([family] * count, np.random.default_rng(1)))


def corridor(stalled_steps=()):
    """Walls fill the last row. The courier is at (0, 0), fetches at (0, 2) and drops at (1, 2)."""
    starts = rules.States(
        walls=np.arange(64)[None] >= 56,
        depots=np.array([[20, 21, 2, 22, 10, 23]]),
        package=np.array([2]),
        destination=np.array([4]),
        courier=np.array([0]),
        carrying=np.array([False]),
    )
    return Scenarios(np.array(["planted"]), starts, np.isin(np.arange(96), stalled_steps)[None])


def test_a_planted_observation():
    (seen,) = rules.observe(corridor().starts)
    assert (seen.shape, seen.dtype) == ((397,), np.float32)
    depots = [64 + cell for cell in (2, 10, 20, 21, 22, 23)]
    assert np.flatnonzero(seen[:384]).tolist() == [*range(56, 64), *depots, 128, 194, 266]
    assert seen[384:] == pytest.approx([0, 0, 2 / 6, 4 / 5, 0, 0, 2 / 7, 0, 2 / 7, 0, 1, 0, 1])


@pytest.mark.parametrize("split", SPLITS)
def test_observations_masks_and_the_planner_follow_the_reference(split):
    rng, states = np.random.default_rng(2), scenarios(split, 12).starts
    slow, masks = copies(states), []
    for _ in range(40):
        masks.append(rules.legal_actions(states))
        assert masks[-1].tolist() == [one.mask() for one in slow]
        np.testing.assert_array_equal(rules.observe(states), [one.observation() for one in slow])
        assert plan(states).tolist() == [one.expert() for one in slow]
        assert shortest_delivery(states).tolist() == [one.shortest() for one in slow]
        astray = rules.choose(rng.random((12, 6)), masks[-1])
        actions, stalled = (
            np.where(rng.random(12) < 0.2, astray, plan(states)),
            rng.random(12) < 0.2,
        )
        states = rules.advance(states, actions, stalled)
        slow = list(map(Courier.after, slow, actions, stalled))
    assert np.any(masks, axis=(0, 1)).all()


def test_distances_on_maps_that_may_be_cut_in_parts():
    walls = np.random.default_rng(3).random((60, 64)) < 0.25
    cells = walls.argmin(axis=1)
    for board, cell, away, whole in zip(
        walls, cells, distances(walls, cells), connected(walls), strict=True
    ):
        moves = flood({divmod(k, 8) for k in np.flatnonzero(board)}, divmod(cell, 8))
        assert away.tolist() == [moves.get(divmod(k, 8), UNREACHABLE) for k in range(64)]
        assert whole == (len(moves) == (~board).sum())
    assert 0 < connected(walls).sum() < 60


def test_the_best_legal_action_is_played_and_ties_go_to_the_lowest():
    legal = np.array([False, True, True, True, False, False])
    assert rules.choose(np.array([9.0, -3, -2, -2, 9, 9]), legal) == 2


def test_the_symmetries_of_one_wall():
    images = rules.symmetries(np.arange(64)[None] == 1)[0]
    assert sorted(images.argmax(axis=1)) == [1, 6, 8, 15, 48, 55, 57, 62]


@pytest.mark.parametrize("family", ["scattered", "barrier", "room-like"])
def test_every_map_keeps_the_rules(family):
    maps = maps_of(family)
    for one in maps:
        assert len(one.walls) == 8
        assert len({*one.depots, one.at} - one.walls) == 7
        assert one.package != one.destination
        assert set(flood(one.walls, one.at)) == BOARD - one.walls
    assert len({one.walls for one in maps}) > 85
    assert len({(one.package, one.destination) for one in maps}) > 24


def test_barriers_are_long_straight_walls_in_either_direction():
    def spans(walls, axis):
        return max(sum(cell[axis] == line for cell in walls) for line in range(1, 7)) >= 4

    found = np.array([[spans(one.walls, axis) for axis in (0, 1)] for one in maps_of("barrier")])
    assert found.any(axis=1).all()
    assert (found.mean(axis=0) > 0.3).all()


def test_rooms_are_small_areas_with_one_way_in():
    def has_room(walls):
        for door in BOARD - walls:
            sides = (BOARD - walls).intersection(around(door))
            if any(2 <= len(flood(walls | {door}, side)) <= 20 for side in sides):
                return True
        return False

    assert all(has_room(one.walls) for one in maps_of("room-like", 30))
    assert not has_room(Courier.of(corridor().starts, 0).walls)


@pytest.mark.parametrize(("split", "chances"), [("live", (0, 0.05)), ("final", (0.1, 0.2))])
def test_a_stall_chance_is_drawn_for_each_episode(split, chances):
    shares = scenarios(split, 400).stalls.mean(axis=1)
    assert shares.mean() == pytest.approx(np.mean(chances), abs=0.008)
    within = np.mean([chance * (1 - chance) / 96 for chance in chances])
    assert shares.var() == pytest.approx(within + np.var(chances), rel=0.2)


def test_final_starts_are_free_cells_off_the_nominal_route():
    nominal = draw_scenarios(
        replace(SPLITS["final"], perturbed=False), 60, np.random.default_rng(0)
    )
    final = scenarios("final", 60)
    assert sorted(final.families) == ["barrier"] * 30 + ["room-like"] * 30
    for before, after in zip(copies(nominal.starts), copies(final.starts), strict=True):
        assert replace(after, at=before.at) == before
        assert after.at in BOARD - before.walls - set(before.route())


@pytest.mark.parametrize(
    ("stalled_steps", "used"), [((), 5), ((0, 1), 7), ((2, 4), 5), (range(91), 96), (range(92), 0)]
)
def test_only_moves_stall_and_96_actions_are_allowed(stalled_steps, used):
    score = play(plan, corridor(stalled_steps)).score
    assert score == pytest.approx(90 + 10 * 5 / used if used else 0)


def test_a_batch_scores_as_its_episodes_do_alone():
    def greedy(seen):
        down, right = seen[..., 391], seen[..., 392]
        return np.stack([down, -down, right, -right, 2 + 0 * down, 2 + 0 * down], axis=-1)

    def slow(state):
        return np.where(state.mask(), greedy(state.observation()), -9).argmax()

    final = scenarios("final", 30)
    played = play(observing(greedy), final)
    alone = [one.score(slow, s) for one, s in zip(copies(final.starts), final.stalls, strict=True)]
    assert played.scores == pytest.approx(alone)
    assert 0 < played.delivered.sum() < 30


@pytest.mark.parametrize("split", SPLITS)
def test_gymnasium_accepts_the_environment(split):
    check_env(truetwin.CourierEnv(split), skip_render_check=True)


def test_the_environment_pays_the_score_on_delivery():
    env, wasted = truetwin.CourierEnv("final"), 0
    for seed in range(5):
        seen, info = env.reset(seed=seed)
        shortest, rewards, done = Courier.seen_in(seen).shortest(), [], False
        while not done:
            assert info["action_mask"].tolist() == Courier.seen_in(seen).mask()
            seen, reward, done, _, info = env.step(Courier.seen_in(seen).expert())
            rewards.append(reward)
        assert sum(rewards) == rewards[-1] == pytest.approx(0.9 + 0.1 * shortest / len(rewards))
        wasted += len(rewards) - shortest
    assert wasted > 0


def test_masked_actions_waste_the_episode_and_misuse_is_refused():
    env = truetwin.CourierEnv()
    first, _ = env.reset(seed=0)
    with pytest.raises(truetwin.TruetwinError, match="from 0 to 5, not 6"):
        env.step(6)
    for step in range(1, 97):
        seen, reward, done, truncated, _ = env.step(5)
        assert ((seen == first).all(), reward, done, truncated) == (True, 0, False, step == 96)
    with pytest.raises(truetwin.TruetwinError, match="Call reset"):
        env.step(0)
    with pytest.raises(truetwin.TruetwinError, match="Choose from live, final"):
        truetwin.CourierEnv("test")
