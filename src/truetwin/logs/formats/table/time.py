"""A table's time column, as numbers in any unit or as dates, to seconds."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from truetwin.core.arrays import Floats
from truetwin.errors import LogError
from truetwin.logs.formats.table.cells import Cells
from truetwin.logs.formats.table.header import TIME_UNITS

# Arms are logged at a little over 1 Hz to 2 kHz. Only near those ends do two units fit a period.
_PERIODS_S = (4.5e-4, 0.9)
_UNIX_S = (1e9, 4e9)  # the years 2001 to 2096
_DAY_S = 86400.0
_FURTHEST_WAYPOINTS_S = 120.0
_SHORTEST_PATH_MS = 1000.0  # Hardly any is shorter, so a shorter one may well be in seconds.
_CLOCK = re.compile(
    r"(?:(?P<date>\d{1,4}(?:[-/.]\d{1,2}[-/.]|[- ][a-z]{3}[- ])\d{1,4}),?[ T_]+)?"
    r"(?:(?P<hour>\d{1,3}):)?(?P<minute>\d{1,2}):(?P<second>\d{1,2}(?:[.,]\d+)?)"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[+-]\d\d:?\d\d)?",
    re.IGNORECASE,
)


def read_times(cells: Cells, column: int, unit: str | None, is_drawn: bool = False) -> Floats:
    """Return seconds from the first row's time. Without `unit`, it is told from the steps.

    A motion that `is_drawn` up may be a few waypoints, seconds apart.
    """
    if unit is not None and unit not in TIME_UNITS:
        raise LogError(f"--time-unit must be one of {', '.join(TIME_UNITS)}, not {unit!r}.")
    text = cells.text(column)
    if pc.any(pc.match_substring(text, ":")).as_py():
        return _from_dates(cells, column)
    try:  # Nanoseconds since 1970 need more digits than a float has.
        whole = pc.cast(text, pa.int64()).to_numpy()
        origin, values = float(whole[0]), (whole - whole[0]).astype(float)
    except pa.ArrowInvalid:
        values = cells.numbers(column)
        origin = float(next(iter(values[np.isfinite(values)]), 0.0))
        values = values - origin
    if unit is None and is_drawn:
        _refuse_if_waypoints(values, cells, column)
    return np.asarray(values * TIME_UNITS[unit or _unit_from_steps(values, origin, cells, column)])


def _refuse_if_waypoints(values: Floats, cells: Cells, column: int) -> None:
    step, span = usual_step(values), np.nanmax(values, initial=0.0)
    if _PERIODS_S[1] < step <= _FURTHEST_WAYPOINTS_S and span < _SHORTEST_PATH_MS:
        raise LogError(
            f"In {cells.path}, the unit of {cells.header[column]!r} is ambiguous: the motion lasts"
            f" {span:g} s, or {span:g} ms. Name the column time_s or time_ms, or pass --time-unit."
        )


def _unit_from_steps(values: Floats, origin: float, cells: Cells, column: int) -> str:
    step = usual_step(values)
    if np.isnan(step):
        return "s"  # The times never advance, which is reported with the episode.
    fitting = [u for u, s in TIME_UNITS.items() if _PERIODS_S[0] <= step * s <= _PERIODS_S[1]]
    if dated := [u for u in fitting if _UNIX_S[0] < origin * TIME_UNITS[u] < _UNIX_S[1]]:
        return dated[0]
    if len(fitting) == 1 and step != 1:
        return fitting[0]
    could_be = "frames, s or ms" if step == 1 else " and ".join(fitting) or "no usual unit of time"
    raise LogError(
        f"In {cells.path}, the unit of {cells.header[column]!r} is ambiguous: it steps by {step:g},"
        f" which fits {could_be}. Pass --time-unit, or --rate to ignore the column."
    )


def usual_step(values: Floats) -> float:
    """Return the median step of a clock, or NaN if it never advances."""
    steps = np.diff(values[np.isfinite(values)])
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.nan


def _from_dates(cells: Cells, column: int) -> Floats:
    """Read dates and times of day. Only differences matter, so day and month may be in doubt."""
    days: dict[str | None, int] = {}
    day, clock_s = [], []
    for row, text in enumerate(cells.text(column).to_pylist()):
        match = _CLOCK.fullmatch(text)
        if text and match is None:
            raise cells.error(row, column, "is not a date and time such as 2026-03-01 14:05:09.250")
        day.append(days.setdefault(match["date"], len(days)) if match else 0)
        clock_s.append(_seconds_of_day(match) if match else np.nan)
    times = np.array(clock_s)
    if len(days) > 1:
        times += _day_numbers(list(days), cells, column)[day] * _DAY_S
    elif None in days:  # A bare time of day starts again at midnight.
        times += _DAY_S * np.cumsum(np.diff(times, prepend=times[0]) < -_DAY_S / 2)
    return np.asarray(times - next(iter(times[np.isfinite(times)]), 0.0))


def _seconds_of_day(match: re.Match[str]) -> float:
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    seconds = 3600 * hour + 60 * int(match["minute"]) + float(match["second"].replace(",", "."))
    zone = (match["zone"] or "").replace(":", "")
    if zone[:1] in ("+", "-"):
        seconds -= int(zone[0] + "1") * (3600 * int(zone[1:3]) + 60 * int(zone[3:]))
    return seconds


def _day_numbers(dates: list[str | None], cells: Cells, column: int) -> Floats:
    """Number the dates from the first, in whichever order of day and month keeps them closest."""
    readings = []
    for layout in ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%Y"):
        try:
            parsed = [
                datetime.strptime(re.sub("[/. ]", "-", d or ""), layout).replace(tzinfo=UTC)
                for d in dates
            ]
        except ValueError:
            continue
        readings.append(np.array([(date - parsed[0]).days for date in parsed], dtype=float))
    if not readings:
        raise LogError(
            f"In {cells.path}, the dates of {cells.header[column]!r} follow no one layout."
        )
    return min(readings, key=lambda days: float(np.ptp(days)))
