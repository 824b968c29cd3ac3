"""Forecasts of simulated joints whose lag, play, offsets and drifts are planted."""

import csv
import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from support import contest

import truetwin
from truetwin import Forecaster, Trajectory
from truetwin.forecast.blend import blend_weights
from truetwin.forecast.forest import Forest
from truetwin.forecast.methods.retrieval import warp

TRAINING, TEST = contest.trajectories(16), contest.trajectories(6, seed=1)


def errors_of(forecaster, test, share=0.3):
    shown = [t.showing(share) for t in test]
    pairs = zip(forecaster.predict(shown), test, shown, strict=True)
    return np.vstack([f.states - t.observed[own.prefix :] for f, t, own in pairs])


def mae(forecaster, test):
    return np.abs(errors_of(forecaster, test)).mean()


@pytest.fixture(scope="module")
def fitted():
    return Forecaster().fit(TRAINING)


@pytest.mark.slow
def test_validation_holds_out_whole_trajectories_and_predicts_the_test_error(fitted):
    scores = {own.method: own for own in fitted.validation.scores}
    assert set(scores) == {"offset", "affine", "boosting", "retrieval", "sequence", "blend"}
    assert sorted(t.name for t in fitted.validation.shown) == sorted(t.name for t in TRAINING)
    assert fitted.method in ("sequence", "blend")
    assert scores["offset"].high < scores["affine"].score < scores["sequence"].low
    tested = np.sqrt(np.mean(errors_of(fitted, TEST) ** 2, axis=1)).mean()
    assert tested == pytest.approx(scores[fitted.method].rmse, rel=0.4)
    assert tested < 0.002


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.3, 0])
def test_bands_hold_about_nine_tenths(fitted, share):
    shown = [replace(t, observed=t.observed[: round(share * 250)]) for t in TEST]
    inside = [
        (f.low <= t.observed[own.prefix :]) & (t.observed[own.prefix :] <= f.high)
        for f, t, own in zip(fitted.predict(shown), TEST, shown, strict=True)
    ]
    assert 0.8 < np.mean(inside) < 0.99


@pytest.mark.slow
def test_a_prefix_of_one_row_or_none_gets_the_global_model(fitted, caplog):
    none, one = fitted.predict([replace(TEST[0], observed=TEST[0].observed[:n]) for n in (0, 1)])
    np.testing.assert_array_equal(one.states, none.states[1:])
    assert np.abs(none.states - TEST[0].observed).mean() < 0.004
    assert "global model" in caplog.text


@pytest.mark.slow
def test_values_after_the_first_hidden_row_are_not_used(fitted):
    leaky = TEST[0].observed + 0.5 * (np.arange(250) > 75)[:, None]
    leaky[75] = np.nan
    ours, clean = fitted.predict([replace(TEST[0], observed=leaky), TEST[0].showing(0.3)])
    np.testing.assert_array_equal(ours.states, clean.states)


@pytest.mark.slow
def test_the_prefix_recovers_each_trajectorys_offset_and_drift():
    own = {"offset": 0.05, "drift": 0.015, "rows": 400}
    forecaster = Forecaster("sequence").fit(contest.trajectories(20, 2, **own))
    test, plain = contest.trajectories(8, 3, **own), contest.trajectories(8, 3, rows=400)
    planted = np.vstack([(t.observed - p.observed)[120:] for t, p in zip(test, plain, strict=True)])
    by_row = [
        a.reshape(8, 280, 3).transpose(1, 0, 2).reshape(280, -1)
        for a in (planted, errors_of(forecaster, test))
    ]
    true, left = (np.polyfit(np.arange(120, 400), a, 1).std(axis=1) for a in by_row)
    assert (left < 0.25 * true).all()


@pytest.mark.slow
def test_a_simulation_that_lags_the_real_arm_in_other_units_and_signs():
    def converted(seed, count):
        return [
            Trajectory(t.name, 1000 * t.time, t.simulated * [1, -1, 1], np.degrees(t.observed) + 90)
            for t in contest.trajectories(count, seed, lead=0.25)
        ]

    assert (
        np.median(np.abs(errors_of(Forecaster("sequence").fit(converted(0, 8)), converted(1, 4))))
        < 0.15
    )


def test_an_error_that_the_prefix_shows_comes_again_with_its_motion():
    def bumpy(seed):
        time = np.arange(600) / 50
        simulated = 0.5 * np.sin(time[:, None] * [2.1, 4.2])
        wall = np.random.default_rng(seed).uniform(0.2, 0.45)
        return Trajectory(str(seed), time, simulated, np.minimum(simulated, wall))

    forecaster = Forecaster("offset").fit([bumpy(seed) for seed in range(6)])
    test = bumpy(10)
    assert mae(forecaster, [test]) < 0.35 * np.abs(test.observed - test.simulated).mean()


def test_retrieval_transfers_a_residual_to_the_same_motion_at_another_pace():
    def run(shape, bend):
        phase = np.linspace(0, 1, 300) ** bend
        simulated = np.sin(phase[:, None] * [4 + shape, 9 - shape])
        return Trajectory(
            "", np.arange(300) / 50, simulated, simulated + 0.1 * np.sin(9 * phase + shape)[:, None]
        )

    training = [run(shape, bend) for shape in range(4) for bend in (0.9, 1.1)]
    assert mae(Forecaster("retrieval").fit(training), [run(2, 1.3)]) < 0.012


def test_warping_finds_a_planted_time_map():
    phase = np.linspace(0, 1, 128)[:, None]
    _, places = warp(np.sin(phase**1.5 * [5, 8]), np.sin(phase * [5, 8]))
    np.testing.assert_allclose(places / 127, phase[:, 0] ** 1.5, atol=0.03)


def test_the_copied_trees_predict_as_scikit_learn_does():
    features = np.random.default_rng(0).normal(size=(700, 4)).astype(np.float32)
    regressor = GradientBoostingRegressor(n_estimators=20).fit(features, np.prod(features, axis=1))
    np.testing.assert_allclose(Forest.of(regressor).predict(features), regressor.predict(features))


def test_a_blend_weighs_independent_errors_by_their_precision():
    errors = (
        np.random.default_rng(0).normal(size=(3, 4000, 6)) * np.array([1, 2, 30])[:, None, None]
    )
    np.testing.assert_allclose(blend_weights([errors]), [0.8, 0.2, 0], atol=0.03)


@pytest.mark.parametrize("method", ["offset", "affine", "boosting", "retrieval", "sequence"])
def test_a_saved_forecaster_predicts_the_same(tmp_path, method):
    forecaster = Forecaster(method).fit(TRAINING[:2])
    forecaster.save(tmp_path / "saved.npz")
    shown = [TEST[0].showing(0.3), Trajectory("one row", [0], [[0, 0, 0]], [])]
    loaded = Forecaster.load(tmp_path / "saved.npz")
    assert loaded.method == method
    for ours, theirs in zip(forecaster.predict(shown), loaded.predict(shown), strict=True):
        np.testing.assert_array_equal(ours.low, theirs.low)


@pytest.mark.slow
def test_a_damaged_forecaster_is_refused(fitted, tmp_path):
    fitted.save(file := tmp_path / "saved.npz")
    arrays, data = dict(np.load(file)), file.read_bytes()
    links = next(name for name, a in arrays.items() if a.shape[1:] == (3,) and a.dtype.kind == "i")
    for change in (
        {links: arrays[links] * 7},
        {"0": np.array([print], dtype=object)},
        {"0": [1.0, 2]},
    ):
        np.savez(file, **(arrays | change))
        with pytest.raises(truetwin.TruetwinError, match="is damaged"):
            Forecaster.load(file)
    file.write_bytes(data[: len(data) // 2])
    with pytest.raises(truetwin.TruetwinError, match="is damaged"):
        Forecaster.load(file)


def test_the_forecaster_of_format_1_predicts_as_it_did(request):
    folder = request.config.rootpath / "tests/fixtures/forecaster-v1"
    with np.load(folder / "expected.npz") as stored:
        shown = Trajectory("", stored["time"], stored["simulated"], stored["observed"])
        (forecast,) = Forecaster.load(folder / "every_method.npz").predict([shown])
        np.testing.assert_allclose(forecast.low, stored["low"], atol=1e-3)


def test_with_no_time_the_cheapest_method_answers(caplog):
    forecaster = Forecaster(budget_minutes=1e-9).fit(TRAINING)
    assert (forecaster.method, forecaster.validation) == ("offset", None)
    assert "too little time" in caplog.text
    assert mae(forecaster, TEST) < 0.06


def test_the_result_does_not_depend_on_the_number_of_threads():
    one, two = (Forecaster("sequence", workers=n).fit(TRAINING[:2]) for n in (1, 2))
    np.testing.assert_array_equal(errors_of(one, TEST), errors_of(two, TEST))


@pytest.mark.slow
def test_the_commands_write_the_contests_files(cli, tmp_path):
    contest.write(tmp_path / "train.csv", contest.rows_of(TRAINING[:6])[0])
    (header, *rows), truth = contest.rows_of(TEST, 0.3)
    rows = [rows[k] for k in np.random.default_rng(0).permutation(len(rows))]
    for name in ("val", "test"):
        contest.write(tmp_path / f"{name}.csv", [header, *rows])
    done = cli("forecast", "train.csv", "val.csv", "test.csv", "--method", "affine", "--json")
    assert json.loads(done.stdout)["method"] == "affine"

    with zipfile.ZipFile(tmp_path / "results/submission.zip") as archive:
        assert archive.namelist() == ["submission_val.csv", "submission_test.csv"]
        first, *written = csv.reader(io.StringIO(archive.read("submission_val.csv").decode()))
    assert first == truth[0]
    assert [row[:4] for row in written] == [list(map(str, r[:4])) for r in rows if not r[5]]
    contest.write(tmp_path / "truth.csv", truth)
    assert (
        json.loads(cli("score", "results/submission_val.csv", "truth.csv", "--json").stdout)[
            "score"
        ]
        > 0.9
    )

    again = truetwin.forecast_tables(
        tmp_path / "results/forecaster.npz", [tmp_path / "val.csv"], tmp_path / "again"
    )
    assert (again.folder / "submission_val.csv").read_text() == (
        tmp_path / "results/submission_val.csv"
    ).read_text()
    assert "--force" in cli("forecast", "train.csv", "val.csv").stderr
    swapped = cli("forecast", "val.csv", "train.csv", "--force")
    assert (swapped.returncode, "training file comes first" in swapped.stderr) == (2, True)


@pytest.mark.slow
def test_real_teleoperation(shared):
    made = [
        Trajectory(e.name, e.time_s, e.command_at(e.time_s), e.position)
        for e in truetwin.read_logs(shared / "data/so101_tape").episodes[:8]
    ]
    plain, sequence = (mae(Forecaster(m).fit(made[:6]), made[6:]) for m in ("offset", "sequence"))
    assert sequence < 0.2 * plain


@pytest.mark.slow
def test_another_unit_than_the_trainings_is_noticed(fitted, caplog):
    shown = TEST[0].showing(0.3)
    usual, in_ms = fitted.predict([shown, replace(shown, time=1000 * shown.time)])
    np.testing.assert_allclose(in_ms.states, usual.states, atol=3e-3)
    assert "times seem to be in another unit" in caplog.text
    assert "far outside" not in caplog.text
    fitted.predict([replace(shown, simulated=np.degrees(shown.simulated))])
    assert "far outside" in caplog.text
