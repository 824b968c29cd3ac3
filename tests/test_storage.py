import pytest

from truetwin import storage
from truetwin.errors import LogError, OutputError

OURS = storage.marked_by(b"ours")


def owns_a(folder):
    return ["a"] if (folder / "a").exists() else []


def interrupted(publish, *arguments):
    with publish(*arguments) as draft:
        (draft / "a" if draft.is_dir() else draft).write_text("ours, half")
        raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_output_and_no_draft(tmp_path):
    (tmp_path / "file").write_text("ours, old")
    with pytest.raises(KeyboardInterrupt):
        interrupted(storage.publish_file, tmp_path / "file", True, OURS)
    with pytest.raises(KeyboardInterrupt):
        interrupted(storage.publish_folder, tmp_path / "folder", False, owns_a)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "ours, old")]


def test_force_is_needed_for_our_files_and_never_enough_for_others(tmp_path):
    (tmp_path / "ours").write_text("ours")
    (tmp_path / "theirs").write_text("thesis")
    storage.check_output(tmp_path / "ours", True, OURS)
    with pytest.raises(OutputError, match="--force to replace"):
        storage.check_output(tmp_path / "ours", False, OURS)
    with pytest.raises(OutputError, match="even with --force"):
        storage.check_output(tmp_path / "theirs", True, OURS)
    with pytest.raises(OutputError, match="not a writable folder"):
        storage.check_output(tmp_path / "theirs" / "below", True, OURS)


def test_replacing_a_folder_keeps_what_the_user_added(tmp_path):
    folder = tmp_path / "out"
    (folder / "notes").mkdir(parents=True)
    (folder / "a").write_text("old")
    (folder / "notes" / "mine").write_text("keep")
    with storage.publish_folder(folder, True, owns_a) as draft:
        (draft / "a").write_text("new")
    assert (folder / "a").read_text() == "new"
    assert (folder / "notes" / "mine").read_text() == "keep"
    assert list(tmp_path.iterdir()) == [folder]


def test_a_file_that_appears_during_the_work_is_not_replaced(tmp_path):
    def write():
        with storage.publish_file(tmp_path / "out", False, OURS) as draft:
            draft.write_text("ours")
            (tmp_path / "out").write_text("theirs")

    with pytest.raises(OutputError):
        write()
    assert (tmp_path / "out").read_text() == "theirs"


def test_reads_are_bounded(tmp_path):
    (tmp_path / "big").write_bytes(b"0" * (2 * storage.MIB))
    (tmp_path / "deep").write_text("[" * 100_000)
    with pytest.raises(LogError, match="the limit is 1 MiB"):
        storage.read_json(tmp_path / "big", storage.MIB, LogError)
    with pytest.raises(LogError, match="damaged"):
        storage.read_json(tmp_path / "deep", storage.MIB, LogError)
