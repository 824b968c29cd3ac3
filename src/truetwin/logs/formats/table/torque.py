"""A table's own word on when its servos had no torque. Commands mean nothing then."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truetwin.core.arrays import Bools, Floats
from truetwin.logs.columns import listed
from truetwin.logs.formats.table.cells import Cells
from truetwin.logs.raw import Finding

_SWITCH = re.compile(r"torque[\W_]*(enabled?|on)(?![a-z])", re.IGNORECASE)
_OFF = pa.array(["false", "off", "no"])


def unpowered_rows(cells: Cells) -> Bools:
    """Mark the rows in which a column such as `torque_enable` is off."""
    off = np.zeros(cells.table.num_rows, dtype=bool)
    for column in (k for k, name in enumerate(cells.header) if _SWITCH.search(name)):
        text = pc.utf8_lower(cells.text(column))
        is_off = pc.or_(pc.is_in(text, _OFF), pc.match_substring_regex(text, r"^0+([.,]0*)?$"))
        off |= pc.fill_null(is_off, False).to_numpy(zero_copy_only=False)
    return off


def switched_off(episode: str, time_s: Floats, off: Bools) -> Finding:
    """Name the stretches of one episode that are left out."""
    edges = np.flatnonzero(np.diff(off, prepend=False, append=False)).reshape(-1, 2)
    since_s = time_s - np.nanmin(time_s)
    spans = [f"from {since_s[first]:.1f} to {since_s[stop - 1]:.1f} s" for first, stop in edges]
    message = (
        f"The torque is switched off in episode {episode} {listed(spans, longest=None)}."
        " That is left out."
    )
    return Finding("torque_drop_out", message, episode=episode)
