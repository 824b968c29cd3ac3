"""Plain tables, as people and their tools write them."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from support import logs
from support.logs import JOINTS, assert_reads_as, inspect, names_of, read, refusal, write_rows

from truetwin.core.text import decode

pytestmark = pytest.mark.filterwarnings("error")

MOTION = logs.ticks().to("rad")
ROWS = logs.table_rows(MOTION)
HEADER, *BODY = ROWS
TEXT = "".join(",".join(row) + "\n" for row in ROWS)
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.fixture
def csv(tmp_path):
    return tmp_path / "run.csv"


def with_times(name, cells):
    return [[time, *row[1:]] for time, row in zip([name, *cells], ROWS, strict=True)]


SPELLINGS = {
    "clean": TEXT.encode(),
    "tabs": TEXT.replace(",", "\t").encode(),
    "aligned with spaces": TEXT.replace(",", "   ").encode(),
    "semicolons and decimal commas": EUROPEAN.encode(),
    "Excel's separator line": f"sep=;\n{EUROPEAN}".encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16, big-endian": f"\ufeff{TEXT}".encode("utf-16-be"),
    "a comment in Shift JIS": f"# 肩、肘\n{TEXT}".encode("shift_jis"),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "title rows": f"Arm log, bench 2 (Zoë)\nRate: 30 Hz,,\n\n{TEXT}".encode("cp1252"),
    "header as a comment": f"# {TEXT}".encode(),
    "empty rows": TEXT.replace("\n", "\n\n,,,\n  \n", 5).encode(),
    "header repeated": (TEXT + ",".join(HEADER) + "\n").encode(),
    "upper case": TEXT.upper().encode(),
    "spaces in the header": TEXT.replace("_", " ").replace(",", " , ").encode(),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in row) for row in ROWS).encode(),
    "trailing separator": TEXT.replace("\n", ",\n").encode(),
    "typographic minus": TEXT.replace("-", "\N{MINUS SIGN}").encode(),
    "all at once": ("Run 7\n\n" + EUROPEAN.title()).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_file(csv, spelling):
    csv.write_bytes(SPELLINGS[spelling])
    recording = read(csv)
    assert recording.joint_names == JOINTS
    assert_reads_as(recording, MOTION)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_signs_and_umlauts_in_the_header(csv, encoding):
    names, motion = ["Ellbögen", "épaule"], logs.waves(joints=2)
    rows = logs.table_rows(motion.map(np.degrees), names, "{}_pos [°]", "{}_cmd [°]")
    csv.write_bytes("\r\n".join(map(";".join, rows)).encode(encoding))
    assert [channel.name for channel in read(csv).channels] == names
    assert_reads_as(read(csv), motion)


@pytest.mark.parametrize("rows", [0, 1, 30, 3000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_of_any_length_is_decoded_to_the_letter(encoding, rows):
    greek = [] if encoding == "cp1252" else ["time,θ1_pos,θ1_cmd\n", "肩\n"]
    body = ".5\t.25\t-0.1\n" * rows
    for line in ["°", "ö\n", "t,a_pos[°],a_cmd[°]\n", "# ±5 µs, “€”, coding: cp437\n", *greek]:
        for text in (line + body, body + line):
            assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_large_text_whose_only_sign_comes_last(encoding):
    text = "0.5,0.25\n" * 1_200_000 + "20° \N{EN DASH} Tür"  # The library is lazy from 10 MB on.
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_refused_with_the_fix(csv, encoding):
    csv.write_bytes(TEXT.encode(encoding))
    assert "without a byte-order mark, save it as UTF-8" in refusal(csv)


@pytest.mark.parametrize(
    ("state", "command"),
    [
        ("{}_actual", "{}_target"),
        ("state_{}", "goal_{}"),
        ("observation.state.{}", "action.{}"),
        ("Measured {} (rad)", "Desired {} (rad)"),
        ("{}_current_position", "{}_goal_position"),
        ("{}Pos", "{}Cmd"),
        ("{}", "{}_cmd"),
    ],
)
def test_synonyms(csv, state, command):
    assert_reads_as(read(logs.write_table(csv, MOTION, state=state, command=command)), MOTION)


def test_columns_are_matched_by_name_and_others_ignored(csv):
    extra = [["note", "elbow_flex_vel", "gripper_current"]] + [["fine", "9", "9"]] * len(BODY)
    recording = read(write_rows(csv, [a + b[::-1] for a, b in zip(extra, ROWS, strict=True)]))
    assert_reads_as(recording, MOTION)
    assert [channel.name for channel in recording.channels] == list(JOINTS[::-1])
    back = recording.in_log_units(recording.episodes[0].position)
    np.testing.assert_allclose(back, MOTION.state[:, ::-1], atol=1e-8)


@pytest.mark.parametrize("origin_s", [0, 4029, 1_772_000_000])
@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_the_unit_of_time_is_found_from_its_steps(csv, per_second, origin_s):
    times = [origin_s * per_second + round(t * per_second) for t in MOTION.time_s]
    times = origin_s + MOTION.time_s if per_second == 1 else times
    assert_reads_as(read(write_rows(csv, with_times("timestamp", map(str, times)))), MOTION)


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S.%f+02:00",
        "%d.%m.%Y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d-%b-%Y %H:%M:%S.%f",
        "%H:%M:%S.%f",
    ],
)
def test_dates_across_midnight(csv, layout):
    start = datetime(2026, 3, 1, 23, 59, 58)
    dates = [(start + timedelta(seconds=t)).strftime(layout) for t in MOTION.time_s]
    assert_reads_as(read(write_rows(csv, with_times("time", dates))), MOTION)


@pytest.mark.parametrize("step", [1, 0.5, 500])
def test_a_step_that_fits_two_units_is_an_error(csv, step):
    write_rows(csv, with_times("time", [str(k * step) for k in range(len(BODY))]))
    assert "ambiguous" in refusal(csv)
    assert "--time-unit" in refusal(csv)
    assert read(csv, time_unit="ms").episodes[0].time_s[1] == pytest.approx(step / 1000)
    assert_reads_as(read(csv, rate=30), MOTION)


def test_the_header_can_give_the_unit_of_time(csv):
    write_rows(csv, with_times("Time (µs)", [str(500 * k) for k in range(len(BODY))]))
    assert read(csv).episodes[0].time_s[1] == pytest.approx(5e-4)


@pytest.mark.parametrize("separator", [",", "."])
def test_ticks_with_a_thousands_separator_are_not_taken_for_radians(csv, separator):
    motion = logs.ticks().columns([0, 2])
    header, *body = logs.table_rows(motion, ["base", "elbow"], number="{:,.0f}")
    body = [[row[0], *(cell.replace(",", separator) for cell in row[1:])] for row in body]
    assert "thousands" in refusal(write_rows(csv, [header, *body], "\t"))


def test_an_episode_column(csv):
    other = logs.ticks(1).to("rad")
    rows = [["Episode ID", *HEADER], *(["pick", *row] for row in BODY)]
    write_rows(csv, rows + [["place", *row] for row in logs.table_rows(other)[1:]])
    assert_reads_as(read(csv), MOTION, other)
    assert names_of(read(csv, episodes="1:2")) == ["place"]


def test_a_clock_that_restarts_begins_an_episode(csv):
    assert_reads_as(read(write_rows(csv, ROWS + BODY)), MOTION, MOTION)


def test_rows_of_only_commands_or_only_states_are_two_streams(csv):
    rows = [HEADER]
    for row in BODY:
        rows += [row[:7] + [""] * 6, [f"{float(row[0]) + 0.01:.6f}", *[""] * 6, *row[7:]]]
    recording = read(write_rows(csv, rows))
    assert_reads_as(recording, MOTION)
    sent_s = recording.episodes[0].command_time_s
    np.testing.assert_allclose(sent_s, MOTION.time_s + 0.01, atol=1e-6)


def test_flags_name_columns_that_cannot_be_guessed(csv):
    header = ["clock", *(f"out_{j}" for j in JOINTS), *(f"in_{j}" for j in JOINTS)]
    write_rows(csv, [header, *BODY])
    assert "--time" in refusal(csv)
    assert "out_elbow_flex" in refusal(csv, time="clock")
    assert "matches no column" in refusal(csv, time="clock", state="out_*", command="u_*")
    assert_reads_as(read(csv, time="clock", state="out_*", command="in_*"), MOTION)


def test_two_candidates_are_an_error_that_lists_both(csv):
    write_rows(csv, [[*HEADER, "gripper_goal", "timestamp"], *([*r, "0", "0"] for r in BODY)])
    assert "time, timestamp" in refusal(csv)
    assert "'gripper_cmd' and 'gripper_goal'" in refusal(csv, time="time")
    assert_reads_as(read(csv, time="time", command="*_cmd"), MOTION)


def test_units_in_the_header_are_used(csv):
    small = logs.waves(joints=2).map(lambda x: 3 * x)
    header = ["time", "a_pos (deg)", "rail_pos [mm]", "a_cmd (deg)", "rail_cmd [mm]"]
    recording = read(write_rows(csv, [header, *logs.table_rows(small, "ab")[1:]]))
    assert_reads_as(recording, small.map(lambda x: x * [np.pi / 180, 1e-3]))
    assert [channel.slides for channel in recording.channels] == [False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (",".join(HEADER), "no rows"),
        (TEXT[:-40], "line 151 has 10 cells where the header has 13. The file seems cut short"),
        (TEXT.replace(BODY[1][0], "soon", 1), "line 3, column 'time': 'soon' is not a number"),
        (TEXT.split("\n", 1)[1], "no header"),
        ("time,a_pos,a_cmd\n0,1,\n0.1,1,\n", "'a_cmd' has no numbers"),
    ],
    ids=["empty", "header only", "truncated", "bad cell", "no header", "empty column"],
)
def test_a_bad_table_is_refused_by_place_and_cause(csv, text, cause):
    csv.write_text(text)
    assert str(csv) in refusal(csv)
    assert cause in refusal(csv)


def test_ur_rtde(csv):
    motion = logs.waves()
    groups = ("target_q", "target_qd", "actual_q", "actual_qd", "actual_TCP_pose")
    header = ["timestamp", *(f"{group}_{k}" for group in groups for k in range(6))]
    other = np.full((150, 6), 0.25)
    values = np.column_stack([4029.5 + motion.time_s, motion.command, other, motion.state])
    rows = [list(map(str, row)) for row in np.hstack([values, other, other])]
    assert_reads_as(read(write_rows(csv, [header, *rows], " ")), motion)
    assert (inspect(csv).format, inspect(csv).robot) == ("UR RTDE", None)


def test_a_folder_of_tables_is_one_recording_in_counting_order(tmp_path):
    other = logs.ticks(1).to("rad")
    logs.write_table(tmp_path / "run10.csv", other.columns(slice(None, None, -1)), JOINTS[::-1])
    logs.write_table(tmp_path / "run2.csv", MOTION)
    (tmp_path / "run3.csv").write_text(TEXT[:-40])
    assert_reads_as(read(tmp_path), MOTION, other)
    assert [f.episode for f in inspect(tmp_path).findings if f.skips_episode] == ["run3"]


def test_two_arms_by_prefix(csv):
    other = logs.ticks(1).to("rad")
    names = [f"{side}_{joint}" for side in ("left", "right") for joint in JOINTS]
    both = MOTION.beside(other)
    recording = read(logs.write_table(csv, both, names))
    assert (inspect(csv).robot, recording.joint_names) == ("so101", tuple(names))
    assert_reads_as(recording, both)


def test_an_unknown_arm_has_no_model_and_keeps_its_names(csv):
    logs.write_table(csv, MOTION.columns([0, 1, 2, 3, 4]), JOINTS[:5])
    assert inspect(csv).robot is None
    assert read(csv).joint_names == JOINTS[:5]
    assert inspect(logs.write_table(csv, MOTION), robot="none").robot is None


def test_a_joint_that_the_robot_lacks_is_named_and_can_be_mapped(csv):
    logs.write_table(csv, MOTION, ["swivel", *JOINTS[1:]])
    assert "'swivel' that so101 lacks" in refusal(csv, "so101")
    assert_reads_as(read(csv, "so101", joints="swivel=shoulder_pan"), MOTION)
    assert read(csv, "so101", joints="swivel=-").joint_names == JOINTS[1:]
    assert "does not exist" in refusal(csv, "so102")


def test_numbered_joints_go_by_their_numbers(csv):
    order = [1, 0, 2, 5, 4, 3]
    logs.write_table(csv, MOTION.columns(order), [f"q{k + 1}" for k in order])
    assert_reads_as(read(csv, "so101"), MOTION)
