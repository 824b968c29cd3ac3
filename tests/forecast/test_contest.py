"""The forecasting contest's tables, as people and programs write them."""

import json

import numpy as np
import pytest
from support import contest

import truetwin

MADE = contest.trajectories(2, rows=12, joints=9)
TABLE, TRUTH = contest.rows_of(MADE, 0.5)


def read(tmp_path, rows, **how):
    return truetwin.read_trajectories(contest.write(tmp_path / "table.csv", rows, **how))


def assert_is_made(trajectories):
    assert [t.name for t in trajectories] == ["0", "1"]
    for ours, made in zip(trajectories, MADE, strict=True):
        np.testing.assert_allclose(ours.time, made.time - made.time[0], atol=2e-4)
        np.testing.assert_allclose(ours.simulated, made.simulated, atol=1e-6)
        np.testing.assert_allclose(ours.observed, made.observed[:6], atol=1e-6)


def edited(row, column, cell, rows=TABLE):
    rows = [list(own) for own in rows]
    rows[row][column] = cell
    return rows


@pytest.mark.parametrize(
    "spell",
    [
        lambda v: json.dumps(v.tolist()),
        lambda v: repr(tuple(v.tolist())),
        lambda v: repr(list(v)),
        str,  # NumPy wraps these over two lines
        lambda v: repr(v.astype(np.float32)),
        lambda v: " ".join(f"{x:+.7E}" for x in v),
        lambda v: "[" + "; ".join(map(str, v)).replace(".", ",") + "]",
    ],
)
def test_vector_styles(tmp_path, spell):
    assert_is_made(read(tmp_path, contest.rows_of(MADE, 0.5, spell)[0]))


@pytest.mark.parametrize("cell", ["", "NaN", "None", "null", "[]", "{}", json.dumps([None] * 9)])
def test_ways_to_hide_a_row(tmp_path, cell):
    assert_is_made(read(tmp_path, [[*row[:5], row[5] or cell] for row in TABLE]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheets_form_with_shuffled_rows_and_columns(tmp_path, encoding):
    header = [f" {name.replace('_', ' ').title()}" for name in TABLE[0]]
    rows = [[*row[:3], row[3].replace(".", ","), *row[4:]] for row in TABLE[1:]]
    rows = [header, *(rows[k] for k in np.random.default_rng(0).permutation(len(rows)))]
    rows = [["My run"], [], *([*row[::-1], "note"] for row in rows), []]
    assert_is_made(read(tmp_path, rows, delimiter=";", encoding=encoding))


@pytest.mark.parametrize("cell", [json.dumps([5] * 9), "[1, 2]", "garbage"])
def test_nothing_after_the_first_hidden_row_is_read(tmp_path, cell):
    assert_is_made(read(tmp_path, edited(9, 5, cell)))


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        (4, "[1, 2]", "'simulation_positions'.* has 2 values where other vectors have 9"),
        (4, "", "'simulation_positions'.* lacks a value"),
        (5, "[1, 2]", "'observation_state'.* has 2 values"),
        (5, "[1, 2, 3, 4, x, 6, 7, 8, 9]", "'observation_state'.* not a vector"),
        (5, "[1, 2, 3, 4, inf, 6, 7, 8, 9]", "'observation_state'.* not a vector"),
        (5, "[1, 2, 3, 4,, 5, 6, 7, 8, 9]", "'observation_state'.* not a vector"),
        (5, "[1, 2, 3, 4, 5, 6, 7, 8, 9", "'observation_state'.* not a vector"),
        (3, "soon", "'timestamp'.* not a number"),
        (2, "1", "'frame_index'.* repeats the task and frame of line 3"),
        (1, "", "'task_index'.* must not be empty"),
    ],
)
def test_a_bad_cell_is_named_by_file_line_and_column(tmp_path, column, cell, cause):
    with pytest.raises(truetwin.TruetwinError, match=f"table.csv, line 4, column {cause}"):
        read(tmp_path, edited(3, column, cell))


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(truetwin.TruetwinError, match="no column 'simulation_positions'"):
        read(tmp_path, TRUTH)


def test_the_score_is_the_mean_over_rows_in_any_order(tmp_path):
    truth = contest.write(tmp_path / "truth.csv", TRUTH)
    off = np.array(json.loads(TRUTH[1][4])) + np.array([0.3] + [0] * 8)
    rows = edited(1, 4, json.dumps(off.tolist()), TRUTH)
    result = truetwin.score(contest.write(tmp_path / "ours.csv", [rows[0], *rows[:0:-1]]), truth)
    assert result.score == pytest.approx((11 + np.exp(-1)) / 12)
    assert result.score_by_trajectory["1"] == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [(TRUTH[:-1], "ours.csv lacks 1 .* task 1, frame 11"), ([*TRUTH, TRUTH[1]], "repeats")],
)
def test_a_submission_must_have_each_hidden_row_once(tmp_path, rows, cause):
    truth = contest.write(tmp_path / "truth.csv", TRUTH)
    with pytest.raises(truetwin.TruetwinError, match=cause):
        truetwin.score(contest.write(tmp_path / "ours.csv", rows), truth)


def test_the_real_simulation_scores_as_published(shared, tmp_path):
    folder = shared / "data/so101_forecast"
    rows = [
        [0, t.name, frame, 0, json.dumps(t.simulated[frame].tolist())]
        for t in truetwin.read_trajectories(folder / "val.csv")
        for frame in range(t.prefix, len(t.time))
    ]
    ours = contest.write(tmp_path / "ours.csv", [TRUTH[0], *rows])
    assert truetwin.score(ours, folder / "val_truth.csv").score == pytest.approx(0.654, abs=5e-4)


def test_a_tasks_name_is_kept_as_it_is(tmp_path):
    rows = [TABLE[0], *([row[0], f'pick, "cup" {row[1]}', *row[2:]] for row in TABLE[1:])]
    assert [t.name for t in read(tmp_path, rows)] == ['pick, "cup" 0', 'pick, "cup" 1']
