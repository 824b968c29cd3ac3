"""The cache of machine code, damaged in ways that would still load."""

import io
import os
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from truetwin.core import storage
from truetwin.core.machine_code import compiled, load_or_compile

FACTOR = 1.2345678


def scaled(x):
    return x * FACTOR


def shifted(x):
    return x + FACTOR


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUETWIN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def load(function=scaled, source=""):
    """Return its value at 2, and whether it came from the cache."""
    loaded = load_or_compile(function, "float64(float64)", source, {})
    return loaded(2.0), bool(loaded.stats.cache_hits)


def start(**environment):
    script = "import test_machine_code as own; print(*own.load())"
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    return subprocess.Popen(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def said(process):
    return process.communicate()[0].strip()


def with_another_factor(data):
    """Change the constant within the object code, and leave a sound archive around it."""
    old, new = struct.pack("d", FACTOR), struct.pack("d", 7.0)
    with zipfile.ZipFile(io.BytesIO(data[64:])) as archive:
        entries = {name: archive.read(name).replace(old, new) for name in archive.namelist()}
    return data[:64] + storage.zipped(entries)


def test_only_the_checksum_stops_changed_code_from_running(cache):
    load()
    (file,) = cache.iterdir()
    content = with_another_factor(file.read_bytes())[64:]
    file.write_bytes(storage.digest(file.name.encode() + content).encode() + content)
    assert load() == (14.0, True)


@pytest.mark.parametrize(
    "damage",
    [
        with_another_factor,
        lambda data: data[:-1],
        lambda data: data[64:],
        lambda data: b"0" * 64 + data[64:],
        lambda data: b"",
    ],
    ids=["constant", "cut short", "no checksum", "wrong checksum", "empty"],
)
def test_damage_is_caught_and_healed(cache, caplog, damage):
    assert [load(), load()] == [(2 * FACTOR, False), (2 * FACTOR, True)]
    (file,) = cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [load(), load()] == [(2 * FACTOR, False), (2 * FACTOR, True)]
    assert caplog.text.count("is damaged") == 1


def test_swapped_files_are_caught(cache, caplog):
    load(scaled), load(shifted)
    first, second = cache.iterdir()
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)
    assert [load(scaled), load(shifted)] == [(2 * FACTOR, False), (2 + FACTOR, False)]
    assert caplog.text.count("is damaged") == 2


def test_an_edited_source_is_compiled_again(cache):
    assert [load(source=text)[1] for text in ("a", "b", "a")] == [False, False, True]


@pytest.mark.slow
def test_processes_that_compile_at_once_leave_one_sound_file(cache):
    for process in [start() for _ in range(3)]:
        assert said(process).split()[0] == str(2 * FACTOR)
    assert (len(list(cache.iterdir())), load()) == (1, (2 * FACTOR, True))


@pytest.mark.slow
def test_processors_that_share_a_cache_keep_their_own_code(cache):
    load()
    hits = [said(start(NUMBA_CPU_NAME="generic")) for _ in range(2)]
    assert hits == [f"{2 * FACTOR} False", f"{2 * FACTOR} True"]
    assert load() == (2 * FACTOR, True)


def test_numbas_own_cache_folder_is_left_empty(cache, tmp_path):
    hits = [said(start(NUMBA_CACHE_DIR=str(tmp_path / "numba"))) for _ in range(2)]
    assert hits == [f"{2 * FACTOR} False", f"{2 * FACTOR} True"]
    assert not any((tmp_path / "numba").iterdir())


def test_a_read_only_cache_is_used_and_its_damage_is_not(cache):
    load(scaled), load(shifted)
    (file,) = cache.glob("scaled*")
    file.write_bytes(with_another_factor(file.read_bytes()))
    cache.chmod(0o555)
    try:
        assert [load(scaled), load(shifted)] == [(2 * FACTOR, False), (2 + FACTOR, True)]
    finally:
        cache.chmod(0o755)


def test_a_cache_that_cannot_be_written_only_costs_time(cache, caplog):
    cache.write_text("not a folder")
    assert load() == (2 * FACTOR, False)
    assert "Set TRUETWIN_CACHE" in caplog.text


def test_a_decorated_function_has_a_version_for_each_type(cache):
    fast, grid = compiled()(shifted), np.arange(6.0).reshape(2, 3)
    for value in (2, 2.5, grid, grid.T, grid[:, ::2], grid[0], grid.astype(np.int32), grid.copy()):
        np.testing.assert_array_equal(fast(value), value + FACTOR)
    assert len(list(cache.iterdir())) == 7
