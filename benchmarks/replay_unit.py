"""The peer for speed: `mujoco.rollout` on the maker's SO-101, contacts off, 5 ms, one thread."""

import time
from collections.abc import Sequence

import mujoco
import mujoco.rollout
import numpy as np

from benchmarks.common import SHARED
from truetwin.logs.recording import Episode
from truetwin.twin.engines.timeline import STEP_S, Timeline


def makers_model() -> mujoco.MjModel:
    model = mujoco.MjModel.from_xml_path(str(SHARED / "models/so101/so101_new_calib.xml"))
    model.opt.timestep = STEP_S
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    return model


def one_replay(episodes: Sequence[Episode]) -> tuple[float, int]:
    """Return the CPU seconds and the steps of one rollout over all the episodes."""
    model, seconds, steps = makers_model(), 0.0, 0
    data = mujoco.MjData(model)
    for timeline in map(Timeline.of, episodes):
        state = np.concatenate([[0.0], timeline.start, np.zeros(model.nv)])
        start = time.process_time()
        mujoco.rollout.rollout(model, data, state, timeline.command)
        seconds, steps = seconds + time.process_time() - start, steps + len(timeline.command)
    return seconds, steps
