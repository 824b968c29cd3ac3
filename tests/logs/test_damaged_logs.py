"""Any input gives a result or our own error, without warnings and in bounded memory."""

import contextlib
import json
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import logs
from support.logs import refusal

import truetwin
from truetwin.core import text

pytestmark = pytest.mark.filterwarnings("error")

MOTION = logs.ticks(frames=70)
NORMALIZED = [MOTION.to("normalized")] * 2
MOST_BYTES = 50 * 2**20

# Each writes a sample into a folder, and returns the file to damage.
SAMPLES = {
    "table": lambda d: logs.write_table(d / "a.csv", MOTION.to("deg"), number="{:.2f}"),
    "sage": lambda d: logs.write_sage(d / "a", MOTION.to("sage")) / "state_motor.csv",
    "sage joints": lambda d: logs.write_sage(d / "a", MOTION.to("sage")) / "joint_list.txt",
    "parquet": lambda d: logs.write_parquet(d / "a.parquet", logs.lerobot_table(NORMALIZED)),
    "arrow": lambda d: logs.write_arrow(d / "a.arrow", logs.lerobot_table(NORMALIZED)),
    "meta": lambda d: logs.write_lerobot(d, NORMALIZED) / "meta/info.json",
    "droid json": lambda d: logs.write_droid_json(d / "a.json", logs.panda()),
    "droid h5": lambda d: logs.write_droid_h5(d / "trajectory.h5", logs.panda(), [3]),
}

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=20)
odd_numbers = st.sampled_from([np.nan, np.inf, -np.inf, 0, -1, 1e-300, 4096, 1e8, 1e38, -1e308])
words = st.sampled_from(["", "7", "names", "gripper", "a\0b", "\ud800", "<é>"])
odd_json = st.recursive(
    st.none() | st.booleans() | st.integers() | odd_numbers | words,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(words, inner),
    max_leaves=6,
)
edits = st.tuples(
    st.floats(0, 1),
    st.sampled_from([0, 1, 4, 60, 10**6]),
    st.binary(max_size=8) | st.sampled_from([b'"', b",", b"\n", b"-", b"e999", b"\xff" * 4]),
    st.booleans(),
)


def survives(path, **options):
    """Inspect a log; a result must be fit to print, and a recording fit to simulate."""
    with contextlib.suppress(truetwin.TruetwinError):
        json.dumps(logs.inspect(path, **options).to_dict(), allow_nan=False)
        for episode in logs.read(path, **options).episodes:
            assert (np.diff(episode.time_s) > 0).all()
            assert (np.diff(episode.command_time_s) > 0).all()
            assert np.isfinite(episode.command).all()
            assert np.isfinite(episode.position[0]).all()


@contextlib.contextmanager
def bounded_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    def emptied():
        folder = tmp_path_factory.getbasetemp() / "damaged"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    return emptied


@pytest.mark.parametrize("sample", SAMPLES)
@seeded
@given(changes=st.lists(edits, min_size=1, max_size=3))
def test_damaged_bytes(fresh, sample, changes):
    folder = fresh()
    file = SAMPLES[sample](folder)
    data = bytearray(file.read_bytes())
    for place, removed, inserted, in_place in changes:
        start = int(place * len(data))
        data[start : start + (len(inserted) if in_place else removed)] = inserted
    file.write_bytes(data)
    survives(folder if sample == "meta" else file)


@pytest.mark.parametrize("kind", ["table", "lerobot", "sage", "droid"])
@seeded
@given(
    changes=st.lists(
        st.tuples(
            st.sampled_from(["state", "command", "time_s"]),
            st.slices(60),
            odd_numbers,
        ),
        min_size=1,
        max_size=3,
    )
)
def test_odd_numbers(fresh, kind, changes):
    motion = logs.panda() if kind == "droid" else MOTION.to("sage")
    for change in changes:
        motion = motion.edit(*change)
    write = {
        "table": lambda d: logs.write_table(d / "a.csv", motion, number="{}"),
        "lerobot": lambda d: logs.write_lerobot(d, [motion]),
        "sage": lambda d: logs.write_sage(d, motion),
        "droid": lambda d: logs.write_droid_h5(d / "a.h5", motion),
    }[kind]
    with np.errstate(all="ignore"):
        path = write(fresh())
    survives(path)


def with_value(content, route, value):
    """Replace the part of a JSON value that a route of choices leads to."""
    if not route or not content or not isinstance(content, dict | list):
        return value
    keys = list(content) if isinstance(content, dict) else range(len(content))
    key = keys[route[0] % len(keys)]
    content[key] = with_value(content[key], route[1:], value)
    return content


@pytest.mark.parametrize("sample", ["meta", "droid json", "calibration", "old calibration"])
@seeded
@given(route=st.lists(st.integers(0, 9), min_size=1, max_size=4), value=odd_json)
def test_odd_json(fresh, sample, route, value):
    folder, options = fresh(), {}
    if sample in SAMPLES:
        file = SAMPLES[sample](folder)
    else:
        write = logs.write_calibration if sample == "calibration" else logs.write_old_calibration
        file = write(folder / "arm.json")
        logs.write_table(folder / "a.csv", MOTION)
        options = {"calibration": [file]}
    file.write_text(json.dumps(with_value(json.loads(file.read_text()), route, value)))
    survives(folder, **options)


@seeded
@given(
    flag=st.sampled_from(
        ["episodes", "units", "joints", "command_joints", "state", "command", "time", "time_unit"]
    ),
    parts=st.lists(st.sampled_from([*"*=,-:( 1", "gripper", "deg", "mm", "_pos"]), max_size=6),
)
def test_odd_flags(fresh, flag, parts):
    survives(SAMPLES["table"](fresh()), **{flag: "".join(parts)})


def test_a_footer_that_contradicts_itself_does_not_abort_the_process(cli, tmp_path):
    file = SAMPLES["parquet"](tmp_path)
    # In the footer's schema, this makes the elements of a list required rather than optional.
    optional, required = b"\x25\x02\x18\x07element", b"\x25\x00\x18\x07element"
    assert optional in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(optional, required))
    run = cli("inspect", file)
    assert run.returncode == 2
    assert "is damaged" in run.stderr


def test_missing_empty_and_foreign_paths(tmp_path):
    assert "absent does not exist" in refusal(tmp_path / "absent")
    assert "is empty" in refusal(tmp_path)
    assert "No log" in refusal([])
    for name in ("a.csv", "a.parquet", "a.h5", "a.json"):
        (tmp_path / name).touch()
        assert name in refusal(tmp_path / name)
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(64))
    assert "no log that truetwin recognises" in refusal(tmp_path / "photo.png")


@pytest.mark.parametrize("sample", ["table", "sage", "parquet", "arrow", "droid json", "droid h5"])
def test_a_truncated_log_is_refused_by_name(tmp_path, sample):
    file = SAMPLES[sample](tmp_path)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2 + 3])
    assert file.name in refusal(file)
    assert "cut short" in refusal(file)


def test_an_oversized_text_file_is_refused_before_it_is_read(tmp_path):
    file = logs.write_table(tmp_path / "a.csv", MOTION)
    refusal(tmp_path / "absent")  # so that the imports are not counted
    with file.open("r+b") as stream:
        stream.truncate(text.MAX_TEXT_BYTES + 1)
    with bounded_memory():
        assert "the limit is 512 MiB" in refusal(file)


def test_a_small_file_cannot_ask_for_much_memory(tmp_path):
    rows = 120_000
    motion = logs.Motion(np.zeros((rows, 1)), np.zeros((rows, 1)), np.zeros(rows))
    table = logs.lerobot_table([motion]).drop_columns("episode_index")
    many = logs.write_parquet(
        tmp_path / "a", table.append_column("episode_index", [np.arange(rows)])
    )
    wide = logs.write_parquet(tmp_path / "b", logs.lerobot_table([logs.waves(0, 3, 20_000)]))
    endless = logs.write_lerobot(tmp_path / "c", NORMALIZED * 2, total_episodes=10**15)
    (endless / "data/chunk-000/file-000.parquet").write_bytes(b"")
    logs.read(endless)
    with bounded_memory():
        assert "over 100,000 episodes" in refusal(many)
        assert "20,000 joints" in refusal(wide)
        assert logs.names_of(logs.read(endless)) == ["2", "3"]
