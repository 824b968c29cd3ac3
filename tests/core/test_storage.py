import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_STORED, ZipFile

import numpy as np
import pytest
from pydantic import PositiveFloat

from truetwin.core import storage
from truetwin.core.storage import Output
from truetwin.errors import LogError, OutputError


def write_file(path, text="ours", kind="test", force=True):
    with Output(path, kind, force).publish() as draft:
        draft.write_text(text)


def write_folder(path, files, force=True, **options):
    with Output(path, "test", force, folder=True, **options).publish() as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def texts(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name[0] != ".")
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def test_an_interrupted_write_leaves_the_old_output_and_no_draft(tmp_path):
    def interrupted(output):
        with output.publish() as draft:
            (draft / "a" if draft.is_dir() else draft).write_text("half")
            raise KeyboardInterrupt

    write_file(tmp_path / "file", "old")
    before = set(tmp_path.iterdir())
    with pytest.raises(KeyboardInterrupt):
        interrupted(Output(tmp_path / "file", "test", True))
    with pytest.raises(KeyboardInterrupt):
        interrupted(Output(tmp_path / "folder", "test", folder=True))
    assert (set(tmp_path.iterdir()), texts(tmp_path)) == (before, {"file": "old"})


def test_force_is_needed_for_our_file_and_works_wherever_its_folder_goes(tmp_path):
    write_file(tmp_path / "here/out", "first")
    with pytest.raises(OutputError, match="--force to replace"):
        write_file(tmp_path / "here/out", force=False)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    write_file(tmp_path / "there/out", "second")
    write_file(tmp_path / "there/out", "third")
    assert texts(tmp_path) == {"here/out": "first", "there/out": "third"}


@pytest.mark.parametrize(
    "name", ["copy", "edited", "missing/../copy", "other", "once", "copy/below", "loop"]
)
def test_force_is_never_enough_for_what_is_not_proven_ours(tmp_path, name):
    write_file(tmp_path / "edited")
    shutil.copy(tmp_path / "edited", tmp_path / "copy")
    (tmp_path / "edited").write_text("ourz")
    write_file(tmp_path / "other", kind="another command's")
    write_file(tmp_path / "once", kind=None)
    (tmp_path / "loop").symlink_to("loop")
    before = texts(tmp_path)
    with pytest.raises(OutputError, match=r"kept even with --force|Cannot write"):
        write_file(tmp_path / name, "new")
    assert texts(tmp_path) == before


@pytest.mark.parametrize("damage", [b"mine", b"[]", b"\xff", b'{"format": "truetwin.receipt"}'])
def test_a_file_in_the_receipts_place_proves_nothing_and_is_kept(tmp_path, damage):
    write_file(tmp_path / "out")
    (receipt := tmp_path / ".out.truetwin-receipt").write_bytes(damage)
    with pytest.raises(OutputError, match="Move it away"):
        write_file(tmp_path / "out", "new")
    assert (receipt.read_bytes(), texts(tmp_path)) == (damage, {"out": "ours"})


@pytest.mark.parametrize("read_as", ["out/a", "link", "hard", "out/../out/a", "folder_link/a"])
@pytest.mark.parametrize("folder", [False, True])
def test_an_input_is_kept_under_any_name(tmp_path, read_as, folder):
    file = tmp_path / "out/a"
    write_folder(file.parent, {"a": "ours"}) if folder else write_file(file)
    (tmp_path / "link").symlink_to(file)
    (tmp_path / "hard").hardlink_to(file)
    (tmp_path / "folder_link").symlink_to(file.parent)
    output = Output(file.parent if folder else file, "test", True, folder=folder)
    storage.read_bytes(tmp_path / read_as, storage.MIB, LogError)
    with pytest.raises(OutputError, match="is an input"), output.publish():
        pass
    assert file.read_text() == "ours"
    write_folder(file.parent, {"a": "new"}) if folder else write_file(file, "new")


def test_replacing_a_folder_keeps_what_the_user_added(tmp_path):
    write_folder(folder := tmp_path / "out", {"a": "old", "stale/b": "old"})
    (folder / "notes/empty").mkdir(parents=True)
    with (folder / "notes/mine").open("w") as growing:
        write_folder(folder, {"a": "new"})
        growing.write("keep")
    assert texts(folder) == {"a": "new", "notes/mine": "keep"}
    assert ((folder / "notes/empty").is_dir(), (folder / "stale").exists()) == (True, False)
    with pytest.raises(OutputError, match="mine is not truetwin's"):
        write_folder(folder, {"notes/mine": "new"})
    assert list(tmp_path.iterdir()) == [folder]


def test_a_folder_is_kept_while_one_of_its_files_has_edits(tmp_path):
    write_folder(folder := tmp_path / "out", {"a": "old", "b": "old"})
    (folder / "b").write_text("edited")
    with pytest.raises(OutputError, match="b has changed"):
        write_folder(folder, {"a": "new"})
    (folder / "b").unlink()
    write_folder(folder, {"a": "new"})
    (folder / "a").unlink()
    write_folder(folder, {"c": "newer"}, force=False)
    assert texts(folder) == {"c": "newer"}


def test_a_subfolder_that_is_left_stays_ours(tmp_path):
    write_folder(folder := tmp_path / "out", {"a": "1", "logs/b": "1"})
    write_folder(folder, {"a": "2"}, leaves="logs")
    assert texts(folder) == {"a": "2", "logs/b": "1"}
    write_folder(folder, {"a": "3", "logs/b": "3"})
    assert texts(folder) == {"a": "3", "logs/b": "3"}


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    def write():
        with Output(tmp_path / "out", "test", True).publish() as draft:
            draft.write_text("ours")
            (tmp_path / "out").write_text("theirs")

    with pytest.raises(OutputError):
        write()
    assert (tmp_path / "out").read_text() == "theirs"


def test_a_recording_outlasts_its_process_and_is_never_replaced(tmp_path):
    script = """
import os
from truetwin.core.storage import Output
with Output("log.csv").record() as file:
    file.write("time_s\\n0.0\\n")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 9
    for kind in (None, "test"):
        with pytest.raises(OutputError, match="kept even with --force"):
            Output(tmp_path / "log.csv", kind, True)
    with pytest.raises(ConnectionError), Output(tmp_path / "empty.csv").record():
        raise ConnectionError
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("log.csv", "time_s\n0.0\n")]


def test_reads_are_bounded(tmp_path):
    (tmp_path / "big").write_bytes(b"0" * (2 * storage.MIB))
    (tmp_path / "deep").write_text("[" * 100_000)
    with pytest.raises(LogError, match="the limit is 1 MiB"):
        storage.read_json(tmp_path / "big", storage.MIB, LogError)
    with pytest.raises(LogError, match="damaged"):
        storage.read_json(tmp_path / "deep", storage.MIB, LogError)


def test_an_npz_file_is_bounded_once_unpacked_and_by_its_headers(tmp_path):
    np.savez_compressed(tmp_path / "zeros.npz", a=np.zeros(storage.MIB))
    with pytest.raises(LogError, match="unpacks to 8 MiB"):
        storage.read_npz(tmp_path / "zeros.npz", storage.MIB, LogError)
    header = {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
    for method, cause in ((ZIP_STORED, "a.npy is damaged"), (ZIP_BZIP2, "Store or deflate it")):
        with (
            ZipFile(tmp_path / "a.npz", "w", method) as archive,
            archive.open("a.npy", "w") as file,
        ):
            np.lib.format.write_array_header_1_0(file, header)
        with pytest.raises(LogError, match=cause):
            storage.read_npz(tmp_path / "a.npz", storage.MIB, LogError)


class Box(storage.Record):
    width_m: PositiveFloat


class Shelf(storage.Record):
    format: str
    version: int
    boxes: list[Box]


SHELF = storage.FileFormat("truetwin.shelf", 2, LogError, {1: lambda old: old | {"boxes": []}})


def open_shelf(**content):
    file = Path("shelf.json")
    return storage.validated(Shelf, SHELF.upgraded(SHELF.head | content, file), file, LogError)


@pytest.mark.parametrize("version", [1, "1"])
def test_an_earlier_version_is_migrated(version):
    assert open_shelf(version=version) == Shelf(format="truetwin.shelf", version=2, boxes=[])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"format": "other"}, "is not a shelf"),
        ({"version": 3, "unknown": 0}, "has format version 3, and this truetwin reads version 2"),
        ({}, "is damaged at boxes: it is missing. Restore it"),
        ({"boxes": [{"widht_m": 1}]}, "boxes.0.widht_m: there is no such key here. Is it width_m?"),
        ({"boxes": [{"width_m": -5}]}, "it should be greater than 0, not -5. It is in metres."),
    ],
)
def test_a_wrong_record_is_refused_with_its_file_place_and_cause(content, cause):
    with pytest.raises(LogError, match=f"^shelf.json .*{re.escape(cause)}"):
        open_shelf(**content)
