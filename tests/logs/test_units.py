"""Units: their evidence, calibration files, several logs, and reading a log for a twin."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import logs
from support.logs import JOINTS, LOW, RANGES, TICK, assert_reads_as, inspect, kinds, read, refusal

from truetwin import LogOptions, TruetwinError
from truetwin.logs.reading import open_logs

pytestmark = pytest.mark.filterwarnings("error")

TICKS = logs.ticks()
TRUTH = TICKS.to("rad")
UNITS = ("rad", "deg", "normalized", "old-deg", "ticks")
SMOOTH = logs.waves().map(lambda x: 40 * x + [0, 0, 0, 0, 0, 50])

WRITERS = {
    "table": lambda path, motion: logs.write_table(path / "a.csv", motion),
    "3 decimals": lambda path, motion: logs.write_table(path / "a.csv", motion, number="{:.3f}"),
    "6 digits": lambda path, motion: logs.write_table(path / "a.csv", motion, number="{:g}"),
    "v2.1": lambda path, motion: logs.write_lerobot(path / "a", [motion], JOINTS, "v2.1"),
    "v3.0": lambda path, motion: logs.write_lerobot(path / "a", [motion], JOINTS),
}


@pytest.fixture
def table(tmp_path):
    count = itertools.count()

    def write(motion, names=JOINTS, **layout):
        return logs.write_table(tmp_path / f"{next(count)}.csv", motion, names, **layout)

    return write


def units_of(recording):
    return [channel.unit for channel in recording.channels]


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("writer", WRITERS)
def test_one_motion_in_every_format_and_unit(tmp_path, writer, unit):
    # Ticks do not say where a joint's zero is.
    files = [logs.write_calibration(tmp_path / "arm.json")] if unit == "ticks" else []
    recording = read(WRITERS[writer](tmp_path, TICKS.to(unit)), calibration=files)
    assert units_of(recording) == [unit] * 5 + [unit if unit in ("rad", "ticks") else "percent"]
    assert_reads_as(recording, TRUTH, atol=TICK / 2)


@pytest.mark.parametrize("unit", ["deg", "normalized", "old-deg"])
def test_two_decimals_still_show_the_steps(table, unit):
    recording = read(table(TICKS.to(unit), number="{:.2f}"))
    assert units_of(recording)[0] == unit
    assert_reads_as(recording, TRUTH, atol=TICK / 2)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    ranges=st.lists(st.integers(1000, 4095), min_size=6, max_size=6).map(np.array),
    unit=st.sampled_from(["rad", "deg", "normalized"]),
    number=st.sampled_from(["{:.3f}", "{:.5f}", "{:.6g}", "{:.17g}", None]),
    seed=st.integers(0, 99),
)
def test_any_calibration_makes_the_round_trip(tmp_path_factory, ranges, unit, number, seed):
    ranges[5] = 1000 + ranges[5] // 8
    raw = logs.ticks(seed, ranges=ranges)
    motion, truth = (raw.map(lambda x, u=u: logs.from_ticks(x, u, ranges)) for u in (unit, "rad"))
    folder = tmp_path_factory.mktemp("trip")
    if number:
        recording = read(logs.write_table(folder / "a.csv", motion, number=number))
    else:
        recording = read(logs.write_lerobot(folder, [motion]))
    assert_reads_as(recording, truth, atol=TICK / 2)
    back = recording.in_log_units(recording.episodes[0].position)
    np.testing.assert_allclose(back, motion.state, atol=6e-4)
    if unit == "normalized":
        assert [channel.range_ticks for channel in recording.channels] == ranges.tolist()


def test_ranges_come_from_states_and_not_from_the_leaders_commands(table):
    leader = logs.from_ticks(TICKS.command, "normalized", RANGES + 37)
    result = inspect(table(replace(TICKS.to("normalized"), command=leader)))
    assert [joint.range_ticks for joint in result.joints] == RANGES.tolist()
    assert "100/1452" in result.joints[5].evidence


def test_a_joint_that_stands_still_has_no_range_and_says_so(table):
    motion = TICKS.edit("state", (..., 4), 2000).edit("command", (..., 4), 2000)
    joint = inspect(table(motion.to("normalized"))).joints[4]
    assert (joint.unit, joint.range_ticks) == ("normalized", None)
    assert "the model's is used" in joint.evidence


def test_the_old_names_give_the_old_zeros_even_for_a_small_motion(tmp_path):
    small = logs.waves().map(lambda x: np.round(logs.MIDDLE + 3 * x))
    names = [f"main_{joint}" for joint in JOINTS]
    recording = read(logs.write_lerobot(tmp_path, [small.to("old-deg")], names, "v2.0"))
    np.testing.assert_allclose(recording.episodes[0].position[:, :5], 0, atol=5 * TICK)
    assert units_of(recording)[1] == "old-deg"


@pytest.mark.parametrize(("unit", "full"), [("fraction", 1), ("percent", 100)])
def test_a_gripper_as_a_share_beside_other_units(table, unit, full):
    arm = TICKS.to("rad" if unit == "percent" else "deg").columns(slice(5))
    share = logs.waves(joints=1).map(lambda x: 0.5 + 0.4 * x)
    recording = read(table(arm.beside(share.map(lambda x: full * x))))
    assert units_of(recording)[5] == unit
    expected = logs.JAW_CLOSED + share.state * (logs.JAW_OPEN - logs.JAW_CLOSED)
    np.testing.assert_allclose(recording.episodes[0].position[:, 5:], expected, atol=1e-6)


def test_ticks_without_a_calibration_say_what_is_assumed(table):
    file = table(TICKS)
    assert "tick 2048" in inspect(file).joints[0].evidence
    np.testing.assert_allclose(
        read(file).episodes[0].position[:, :5], TRUTH.state[:, :5], atol=TICK
    )


@pytest.mark.parametrize(
    ("motion", "names", "advice"),
    [
        (SMOOTH, JOINTS, "--units deg or --units normalized"),
        (TICKS.to("normalized").map(lambda x: x.round(1)), JOINTS, "--units normalized"),
        (SMOOTH.map(lambda x: np.round(4 * x) / 4), "abcdef", "coarse encoder"),
        (logs.waves().map(lambda x: 9 * x), "abcdef", "--units rad or --units deg"),
        (logs.waves().map(lambda x: 5 * x), JOINTS, "--units rad or --units deg"),
        (SMOOTH.map(lambda x: np.round(1000 * x)), "abcdef", "fits no unit"),
    ],
    ids=["no steps", "one decimal", "quarter degrees", "small", "past limits", "millidegrees"],
)
def test_real_ambiguity_is_an_error_that_units_settles(table, motion, names, advice):
    file = table(motion, names)
    assert advice in refusal(file)
    assert advice in refusal([file, table(motion, names)])
    assert (kinds(inspect(file)), inspect(file).fittable) == (["ambiguous_units"], False)
    position = read(file, units="deg").episodes[0].position
    # Millidegrees read as degrees seem to wrap, and may come out whole turns away.
    turned = np.exp(1j * (position[:2, 0] - np.radians(motion.state[:2, 0])))
    np.testing.assert_allclose(turned, 1, atol=1e-6)


def test_units_overrides_the_evidence_joint_by_joint(table):
    file = table(TICKS.to("deg"))
    result = inspect(file, units="Normalised, Wrist Roll=deg, gripper=deg")
    assert [joint.unit for joint in result.joints] == ["normalized"] * 4 + ["deg"] * 2
    assert result.joints[0].evidence.startswith("set by --units")
    assert "does not know 'grad'" in refusal(file, units="grad")
    assert "names 'knee'" in refusal(file, units="knee=deg")
    assert "cannot be in mm" in refusal(file, units="elbow_flex=mm")


@pytest.mark.parametrize("unit", ["rad", "normalized", "ticks"])
def test_one_wild_reading_does_not_change_the_unit(table, unit):
    clean, wild = (
        read(table(m)) for m in (TICKS.to(unit), TICKS.to(unit).edit("state", 70, 65535))
    )
    assert units_of(wild) == units_of(clean)
    assert wild.channels[:5] == clean.channels[:5]


@pytest.mark.parametrize("unit", ["deg", "normalized", "ticks"])
def test_calibrations_that_match_and_that_do_not(table, tmp_path, unit):
    file = table(TICKS.to(unit))
    right = logs.write_calibration(tmp_path / "follower.json")
    assert_reads_as(read(file, calibration=[right]), TRUTH, atol=TICK / 2)
    assert [c.range_ticks for c in read(file, calibration=[right]).channels] == RANGES.tolist()
    wrong = logs.write_calibration(tmp_path / "leader.json", RANGES - [0, 1500, 0, 0, 0, 0])
    (finding,) = inspect(file, calibration=[wrong]).findings
    assert (finding.kind, finding.joint) == ("calibration_mismatch", "shoulder_lift")
    assert "leader.json does not match" in refusal(file, calibration=[wrong])


def test_degrees_show_a_calibration_that_is_one_tick_off(table, tmp_path):
    wrong = logs.write_calibration(tmp_path / "arm.json", RANGES + np.eye(6, dtype=int)[2])
    assert "for elbow_flex" in refusal(table(TICKS.to("deg")), calibration=[wrong])


def test_a_calibration_gives_the_range_that_the_states_do_not_show(table, tmp_path):
    right = logs.write_calibration(tmp_path / "arm.json")
    file = table(TICKS.to("normalized"), number="{:.1f}")
    assert_reads_as(read(file, units="normalized", calibration=[right]), TRUTH, atol=2 * TICK)


def test_old_calibrations(table, tmp_path):
    old = logs.write_old_calibration(tmp_path / "old.json")
    for unit in ("ticks", "old-deg"):
        assert_reads_as(read(table(TICKS.to(unit)), calibration=[old]), TRUTH, atol=TICK * 0.51)
    assert "old format" in refusal(table(TICKS.to("normalized")), calibration=[old])
    current = logs.write_calibration(tmp_path / "new.json")
    assert "current format" in refusal(table(TICKS.to("old-deg")), calibration=[current])
    logs.write_old_calibration(old, gripper_range=1200)
    assert "step as for 1452" in refusal(table(TICKS.to("old-deg")), calibration=[old])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("}}", "", "cut short"),
        ("range_min", "min", "not a LeRobot calibration"),
        ("704", "704.5", "not a LeRobot calibration"),
        ("704", "4000", "shoulder_pan needs a range_max above"),
        ("gripper", "claw", "has no joint gripper"),
    ],
)
def test_bad_calibration_files(table, tmp_path, old, new, cause):
    file = logs.write_calibration(tmp_path / "arm.json")
    file.write_text(file.read_text().replace(old, new))
    assert cause in refusal(table(TICKS), calibration=[file])


def test_two_arms_take_a_calibration_each(table, tmp_path):
    names = [f"{side}_{joint}" for side in ("left", "right") for joint in JOINTS]
    file = table(TICKS.beside(TICKS.map(lambda x: x + 150)), names)
    left = logs.write_calibration(tmp_path / "left.json")
    right = logs.write_calibration(tmp_path / "right.json", low=LOW + 150)
    assert_reads_as(read(file, calibration=[left, right]), TRUTH.beside(TRUTH))
    assert "once for each" in refusal(file, calibration=[left])


def test_several_paths_in_different_formats_and_units(table, tmp_path):
    paths = [
        logs.write_sage(tmp_path / "sage", TICKS.to("sage")),
        logs.write_lerobot(tmp_path / "set", [TICKS.to("normalized")]),
        logs.write_arrow(tmp_path / "rows.arrow", logs.lerobot_table([TICKS.to("deg")])),
        table(TICKS.to("old-deg")),
    ]
    assert_reads_as(read(paths), *[TRUTH] * 4, atol=TICK / 2)
    assert len(set(logs.names_of(read(paths)))) == 4
    assert "lacks gripper" in refusal([paths[0], table(TRUTH.columns(slice(5)), JOINTS[:5])])


def for_twin(fitted, path, **options):
    """Read a log as `replay` does, for a twin that was fitted to `fitted`."""
    return open_logs(path, LogOptions(**options), fitted.robot, fitted.recording.channels)


BLANKS = {
    "zero": lambda later, rng: 0 * later,
    "NaN": lambda later, rng: np.nan * later,
    "small noise": lambda later, rng: later + rng.normal(0, 0.3, later.shape),
    "noise": lambda later, rng: rng.normal(0, 3, later.shape),
    "whole numbers": lambda later, rng: rng.integers(0, 4096, later.shape),
}


def blanked(motion, blank):
    later = BLANKS[blank](motion.state[1:], np.random.default_rng(0))
    return motion.edit("state", slice(1, None), later)


def assert_same_inputs(blind, seeing):
    assert blind.recording.channels == seeing.recording.channels
    assert not any(finding.fatal for finding in blind.findings)
    for ours, theirs in zip(blind.recording.episodes, seeing.recording.episodes, strict=True):
        np.testing.assert_array_equal(ours.time_s, theirs.time_s)
        np.testing.assert_array_equal(ours.command, theirs.command)
        np.testing.assert_array_equal(ours.position[0], theirs.position[0])


@pytest.mark.parametrize("blank", BLANKS)
@pytest.mark.parametrize("unit", UNITS)
def test_replay_reads_nothing_from_later_states(tmp_path, unit, blank):
    def dataset(name, motions):
        return logs.write_lerobot(tmp_path / name, motions, JOINTS)

    fitted = open_logs(dataset("train", [TICKS.to(unit)]))
    # The commands lie on no lattice, so they give no unit away, and include a large step.
    motions = [logs.ticks(seed, 60) for seed in range(1, 13)]
    motions = [replace(m, command=m.command * 1.0001).edit("command", (9, 4), 0) for m in motions]
    motions = [motion.edit("command", (10, 4), 3000).to(unit) for motion in motions]
    seeing = for_twin(fitted, dataset("test", motions))
    assert seeing.recording.channels == fitted.recording.channels
    blind = for_twin(fitted, dataset("blind", [blanked(motion, blank) for motion in motions]))
    assert_same_inputs(blind, seeing)


@pytest.mark.parametrize("blank", BLANKS)
def test_replay_of_a_real_nameless_log_without_its_later_states(shared, tmp_path, blank):
    fitted = open_logs(shared / "data/so101_tape")
    in_log_units = fitted.recording.in_log_units
    motions = [
        logs.Motion(in_log_units(e.position), in_log_units(e.command), e.time_s)
        for e in fitted.recording.episodes[40:]
    ]
    seeing, blind = (
        for_twin(fitted, logs.write_arrow(tmp_path / name, logs.lerobot_table(own)))
        for name, own in (("a", motions), ("b", [blanked(m, blank) for m in motions]))
    )
    assert seeing.recording.channels == fitted.recording.channels
    assert_same_inputs(blind, seeing)


@pytest.mark.parametrize(("before", "now"), list(itertools.permutations(UNITS, 2)))
def test_replay_notices_a_log_in_another_unit(table, before, now):
    fitted = open_logs(table(TICKS.to(before)))
    file = table(TICKS.to(now))
    assert_reads_as(for_twin(fitted, file).recording, *alone(file))
    blind = for_twin(fitted, table(blanked(TICKS.to(now), "zero")))
    assert units_of(blind.recording) == units_of(read(file))


def alone(file):
    return [logs.Motion(e.position, e.command, e.time_s) for e in read(file).episodes]


@pytest.mark.parametrize("before", ["rad", "ticks"])
def test_replay_does_not_force_its_unit_on_values_of_another_size(table, before):
    findings = for_twin(open_logs(table(TICKS.to(before))), table(SMOOTH)).findings
    assert [finding.kind for finding in findings] == ["ambiguous_units"]


def test_replay_notices_another_calibration(table):
    fitted = open_logs(table(TICKS.to("normalized")))
    ranges = RANGES + 40 * np.eye(6, dtype=int)[0]
    opened = for_twin(fitted, table(TICKS.map(lambda x: logs.from_ticks(x, "normalized", ranges))))
    assert opened.recording.channels[0].range_ticks == ranges[0]
    assert [(f.kind, f.joint) for f in opened.findings] == [("recalibrated", "shoulder_pan")]


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        (JOINTS, {"units": "normalized"}),
        (JOINTS, {"units": "deg", "flip": ["elbow_flex"]}),
        (JOINTS, {"units": "deg", "joints": "wrist_flex=elbow_flex,elbow_flex=wrist_flex"}),
        ("abcdef", {"units": "deg,a=mm,b=normalized,f=percent"}),
    ],
    ids=["unit", "flip", "swapped joints", "no model"],
)
def test_a_twin_remembers_its_flags_and_takes_them_again(table, names, flags):
    file = table(SMOOTH, names)
    fitted = open_logs(file, LogOptions(**flags))
    assert_same_inputs(for_twin(fitted, file), fitted)
    assert_same_inputs(for_twin(fitted, file, **flags), fitted)


def test_replay_needs_every_joint_of_the_twin(table):
    with pytest.raises(TruetwinError, match="lacks gripper"):
        for_twin(open_logs(table(TRUTH)), table(TRUTH.columns(slice(5)), JOINTS[:5]))
