from dataclasses import replace

import numpy as np
import pytest
from support.attempts import FILMED, FRONT, attempt, contents, opened

from truetwin.errors import DatasetError

GOOD = attempt(0)


def with_call(**change):
    return {"trace": replace(GOOD.trace, calls=(replace(GOOD.trace.calls[0], **change),))}


def with_steps(*steps):
    steps = np.array(steps)
    return {"trace": replace(GOOD.trace, step_plan_index=steps, step_call_index=steps.clip(-1, 0))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"number": 1}, "out of turn"),
        ({"outcome": "fine"}, "cannot be stored"),
        ({"record": {"arm": object()}}, "not JSON"),
        ({"checks": GOOD.checks | {"task": False}}, "failed the checks task"),
        ({"checks": {"task": True}}, "lacks the checks geometry, motion_limits"),
        ({"frames": GOOD.frames | {"action": np.full((10, 6), np.nan)}}, "not finite"),
        ({"terminal": {}}, "lacks observation.state"),
        ({"terminal": {"observation.state": np.zeros(5)}}, "not 6 finite numbers"),
        ({"videos": attempt(0, FILMED).videos}, "has the videos"),
        ({"trace": None}, "no trace"),
        (with_steps(0, 1, 2, 3, 4, 5, 6, 7), "not 10 integers"),
        (with_steps(-1, 0, 1, 2, -1, 4, 5, 6, 7, 7), "misses plan sample 3"),
        (with_steps(-1, 0, 1, 2, 3, 4, 5, 6, 7, 8), "names plan sample 8"),
        (with_steps(-1, 0, 1, 3, 2, 4, 5, 6, 7, 7), "goes back"),
        ({"trace": replace(GOOD.trace, step_call_index=np.zeros(10, int))}, "-1 in both"),
        ({"trace": replace(GOOD.trace, step_call_index=np.ones(10, int))}, "a call outside"),
        (with_call(source="sources/other"), "'sources/other', which is not attached"),
        (with_call(plan_events=np.array([0, 2, 3, 7])), "maps event 2 to source sample 2.5"),
        (with_call(plan_events=np.array([0, 2, 4, 6])), "last plan sample"),
        (with_call(weight=np.full(8, np.nan)), "weight outside"),
        (with_call(right=np.full(8, 6)), "bracket outside"),
    ],
)
def test_an_attempt_that_breaks_a_rule_gets_no_receipt(tmp_path, change, message):
    with opened(tmp_path) as recorder:
        before = contents(tmp_path)
        with pytest.raises(DatasetError, match=message):
            recorder.commit(replace(GOOD, **change))
    assert contents(tmp_path) == before


def test_a_video_needs_one_image_a_frame(tmp_path):
    short = replace(attempt(2, FILMED), number=0, videos=attempt(0, FILMED).videos)
    with (
        opened(tmp_path, FILMED) as recorder,
        pytest.raises(DatasetError, match=f"{FRONT} has 10 fr"),
    ):
        recorder.commit(short)
