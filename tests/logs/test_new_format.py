"""A new log format takes one file, and one line that registers it."""

import sys

import numpy as np
import pytest
from support import logs

import truetwin
from truetwin.logs.formats import detect

MOTION = logs.ticks().to("rad")
TOY = f"""
import numpy as np

from truetwin.logs.formats.format import LogFormat
from truetwin.logs.raw import RawLog
from truetwin.logs.recording import Episode

def read(path, options):
    rows, names = np.loadtxt(path), {logs.JOINTS}
    episode = Episode(path.stem, rows[:, 0], rows[:, 1:7], rows[:, 0], rows[:, 7:])
    return RawLog(str(path), "toy", names, names, {{0: episode}})

FORMAT = LogFormat("a toy log", lambda found: found.head.startswith(b"# toy"), read)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "toy_format.py").write_text(TOY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(detect, "FORMATS", ["toy_format", *detect.FORMATS])
    (tmp_path / "logs").mkdir()
    yield tmp_path / "logs"
    del sys.modules["toy_format"]


def test_it_is_read_alone_and_found_among_other_formats(folder):
    rows = np.column_stack([MOTION.time_s, MOTION.state, MOTION.command])
    np.savetxt(folder / "a.log", rows, header="toy")
    logs.assert_reads_as(truetwin.read_logs(folder / "a.log"), MOTION)
    assert truetwin.inspect(folder / "a.log").format == "toy"
    logs.write_table(folder / "b.csv", MOTION)
    logs.assert_reads_as(truetwin.read_logs(folder), MOTION, MOTION)


def test_it_is_offered_where_nothing_is_recognised(folder):
    assert "Pass a toy log, SAGE motions, a ROS bag," in logs.refusal(folder)
