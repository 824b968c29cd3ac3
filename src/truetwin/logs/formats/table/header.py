"""Work out from a table's header which columns are time, episode, commands and states."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from truetwin.errors import LogError
from truetwin.logs.columns import key_of, listed
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.units.kinds import UNITS

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_Words = tuple[str, ...]

_COMMAND_WORDS = {
    *("cmd", "command", "commanded", "target", "goal", "action", "desired", "des"),
    *("setpoint", "ref", "reference"),
}
_STATE_WORDS = {"actual", "state", "measured", "meas", "present", "feedback", "observation", "obs"}
_POSITION_WORDS = {"pos", "position", "positions", "qpos", "angle"}  # a state, unless a command too
_MARKERS = _COMMAND_WORDS | _STATE_WORDS | _POSITION_WORDS
_MOST_MARKERS = 3  # on one side of a name, as in observation.state.position
_MOST_PATTERNS = 8  # that are tried for each stream, so that a wide header stays quick
_NO_JOINT_WORDS = {"tcp", "pose", "raw", "error"}  # These have positions too, but no joint's.
_OTHER_WORDS = {
    *("vel", "velocity", "velocities", "speed", "qd", "qdd", "qvel", "acc", "acceleration"),
    *("torque", "effort", "moment", "force", "current", "voltage", "load", "temp", "temperature"),
    *("mode", "bits", "scaling", "accelerometer", "momentum", *_NO_JOINT_WORDS),
}
_EFFORT_WORDS = {"effort", "torque", "tau"}
_EFFORT_UNIT = re.compile(r"(.+?)[\W_]+(m)?[\W_]?n[\W_]?m?[\W_]*", re.IGNORECASE)  # N, N m or mN m
_TIME_WORDS = {"time", "timestamp", "timestamps", "t", "stamp", "datetime", "date", "elapsed"}
_EPISODE_KEYS = re.compile(
    r"(episode|ep|trial|run|trajectory|traj|motion)(_?(id|index|idx|no|number|name))?"
)
_UNIT_WORDS = {
    **dict.fromkeys(("rad", "radian", "radians"), "rad"),
    **dict.fromkeys(("deg", "degree", "degrees"), "deg"),
    **dict.fromkeys(("tick", "ticks"), "ticks"),
    **dict.fromkeys(("percent", "pct"), "percent"),
    "m": "m",
    "mm": "mm",
}
# In brackets, any of our own names for a unit will do.
_BRACKETED_UNIT = re.compile(rf"(.+?)\s*[(\[]\s*({'|'.join(UNITS)})\s*[)\]]", re.IGNORECASE)
_TIME_UNIT_WORDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), "ns"),
}


@dataclass
class Header:
    """Column indices by role. `states` and `commands` map a joint's name to its column."""

    states: dict[str, int] = field(default_factory=dict)
    commands: dict[str, int] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # where the header gives one
    time: int | None = None
    time_unit: str | None = None
    episode: int | None = None
    command_units: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Role:
    is_command: bool
    joint: str
    unit: str | None


def looks_like_header(cells: Sequence[str], options: ReadOptions) -> bool:
    """Tell the header from a title or a comment above it."""
    if options.state:
        return bool(_matching(cells, options.state))
    roles = [role for cell in cells if (role := _role(cell))]
    timed = options.rate_hz or options.time or time_columns(cells)
    if options.path_of:
        return bool(timed) and bool(_path_roles(cells, options.path_of))
    return bool(timed) and any(not role.is_command for role in roles)


def is_named_as_measured(cell: str) -> bool:
    """Tell a state's column, such as `elbow_pos`, from a joint's name or LeRobot's `elbow.pos`."""
    words = set(_words(re.sub(r"\.pos\b", "", cell)))
    return not words & _COMMAND_WORDS and bool(words & (_STATE_WORDS | _POSITION_WORDS - {"angle"}))


def parse_header(cells: Sequence[str], options: ReadOptions, source: str) -> Header:
    """Assign the columns, or say which flag would settle it."""
    header = Header(
        time=_one(cells, options.time, time_columns(cells), "--time", source),
        episode=_one(cells, options.episode, _episode_columns(cells), "--episode-column", source),
    )
    if header.time is None and not options.rate_hz:
        raise LogError(
            f"{source} has no time column. Name it with --time, or give --rate. The columns are"
            f" {listed(cells, 40)}."
        )
    if header.time is not None:
        header.time_unit = time_unit_of(cells[header.time])

    flagged = {False: options.state, True: options.command}
    roles = {k: role for k, cell in enumerate(cells) if (role := _role(cell))}
    roles |= _named_with_our_words(cells)
    roles = {k: role for k, role in roles.items() if not flagged[role.is_command]}
    for is_command, pattern in flagged.items():
        found = _matching(cells, pattern) if pattern else {}
        if pattern and not found:
            flag = "--command" if is_command else "--state"
            raise LogError(f"{flag} {pattern} matches no column of {source}: {listed(cells, 40)}.")
        roles |= {k: _Role(is_command, joint, None) for k, joint in found.items()}
    roles = {k: role for k, role in roles.items() if k not in (header.time, header.episode)}
    if not options.state:
        roles |= _bare_states(cells, roles)
    if (
        options.path_of
        and len({role.is_command for role in roles.values()}) < 2
        and not options.state
    ):
        roles = _path_roles(cells, options.path_of)
        if not roles:
            raise LogError(
                f"{source} needs a column for each joint, named as in the twin. Its columns are"
                f" {listed(cells, 40)}; --state names them by a pattern, and --joints maps them."
            )
    _assign(header, roles, cells, source)
    return header


def effort_columns(cells: Sequence[str], joints: Sequence[str]) -> dict[str, tuple[int, float]]:
    """Find each joint's measured torque, in a column like `elbow_effort` or `torque_elbow_nm`.

    Each comes with its factor to SI units. A column in any other unit is no torque.
    """
    by_key, found = {key_of(joint): joint for joint in joints}, {}
    for column, cell in enumerate(cells):
        stated = _EFFORT_UNIT.fullmatch(cell)
        words = _words(stated[1] if stated else cell)
        if "%" in cell:
            continue
        name = [word for word in words if word not in _EFFORT_WORDS | _STATE_WORDS]
        if _EFFORT_WORDS & set(words) and (key := key_of("_".join(name) or "joint")) in by_key:
            found[by_key[key]] = column, 1e-3 if stated and stated[2] else 1.0
    return found


def _assign(header: Header, roles: dict[int, _Role], cells: Sequence[str], source: str) -> None:
    seen: dict[tuple[bool, str], int] = {}
    for column, role in sorted(roles.items()):
        if (first := seen.setdefault((role.is_command, key_of(role.joint)), column)) != column:
            kind = "command" if role.is_command else "state"
            raise LogError(
                f"In {source}, both {cells[first]!r} and {cells[column]!r} could be the {kind} of"
                f" {role.joint}. Choose with --{kind}, as a pattern with * for the joint."
            )
        (header.commands if role.is_command else header.states)[role.joint] = column
        if role.unit:
            (header.command_units if role.is_command else header.units)[role.joint] = role.unit
    if not header.states:
        raise LogError(
            f"{source} has no columns such as JOINT_pos and JOINT_cmd. Name them with --state and"
            f" --command, as patterns with * for the joint. The columns are {listed(cells, 40)}."
        )


def _spaced(cell: str) -> str:
    """Part camelCase, and spell out the signs that stand for units."""
    cell = cell.replace("°", " deg ").replace("(%)", " percent").replace("[%]", " percent")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", "_", cell)


def _words(cell: str) -> list[str]:
    return re.findall(r"[^\W_]+", _spaced(cell).casefold())


def _split(cell: str) -> tuple[list[str], str | None]:
    """Return a cell's words as they are spelled, and apart from them its unit."""
    if stated := _BRACKETED_UNIT.fullmatch(cell):
        return _split(stated[1])[0], stated[2].lower()
    spelled = re.findall(r"[^\W_]+", _spaced(cell))
    unit = _UNIT_WORDS.get(spelled[-1].casefold()) if len(spelled) > 2 else None
    return spelled[:-1] if unit else spelled, unit


def _as_spelled(name: Sequence[str], cell: str) -> str:
    """Keep the user's own spelling where the name stands in one piece."""
    whole = re.search(r"[\W_]*".join(map(re.escape, name)), cell)
    return whole[0] if whole else "_".join(name)


def _role(cell: str) -> _Role | None:
    spelled, unit = _split(cell)
    words = [word.casefold() for word in spelled]
    # On its own, "current" is the motor's.
    markers = _MARKERS | {"current"} if _POSITION_WORDS & set(words) else _MARKERS
    if not markers & set(words) or (_OTHER_WORDS - markers) & set(words):
        return None
    name = [original for original, word in zip(spelled, words, strict=True) if word not in markers]
    joint = _as_spelled(name, cell) if name else "joint"
    return _Role(bool(_COMMAND_WORDS & set(words)), joint, unit)


def _named_with_our_words(cells: Sequence[str]) -> dict[int, _Role]:
    """Read joints such as `wrist_angle` by the patterns that the other joints' columns follow."""
    patterns = _patterns(cells)
    usual = sorted(patterns, key=lambda pattern: -len(patterns[pattern]))
    states = [p for p in usual if _COMMAND_WORDS.isdisjoint(p)][:_MOST_PATTERNS]
    commands = [p for p in usual if not _COMMAND_WORDS.isdisjoint(p)][:_MOST_PATTERNS]
    ours = _MARKERS | _OTHER_WORDS

    def paired(both: tuple[_Words, _Words]) -> list[_Words]:
        # Beside `*_actual`, a joint called elbow_speed is a speed. Beside `*_pos`, it is a joint.
        barred = _OTHER_WORDS if _POSITION_WORDS.isdisjoint(both[0]) else _NO_JOINT_WORDS
        names = [n for n in patterns[both[0]] if n in patterns[both[1]] and barred.isdisjoint(n)]
        return names if any(map(ours.isdisjoint, names)) else []

    pairs = list(itertools.product(states, commands))
    if not pairs:
        return {}
    best = max(pairs, key=lambda both: len(paired(both)))
    roles = {}
    for name in itertools.filterfalse(ours.isdisjoint, paired(best)):
        for is_command, pattern in zip((False, True), best, strict=True):
            column = patterns[pattern][name]
            spelled, unit = _split(cells[column])
            joint = spelled[pattern.index("*") :][: len(name)]
            roles[column] = _Role(is_command, _as_spelled(joint, cells[column]), unit)
    return roles


def _patterns(cells: Sequence[str]) -> dict[_Words, dict[_Words, int]]:
    """Return each way to read cells as our words around a name, with its names and columns."""
    patterns: dict[_Words, dict[_Words, int]] = {}
    for column, cell in enumerate(cells):
        words = tuple(word.casefold() for word in _split(cell)[0])
        for before, after in itertools.product(range(_MOST_MARKERS + 1), repeat=2):
            end = len(words) - after
            if before < end and _MARKERS.issuperset(words[:before] + words[end:]):
                pattern = (*words[:before], "*", *words[end:])
                patterns.setdefault(pattern, {})[words[before:end]] = column
    return patterns


def _bare_states(cells: Sequence[str], roles: dict[int, _Role]) -> dict[int, _Role]:
    """Take a column named just `elbow` as the state that goes with `elbow_cmd`."""
    commanded = {key_of(role.joint) for role in roles.values() if role.is_command}
    lacking = commanded - {key_of(role.joint) for role in roles.values() if not role.is_command}
    return {k: _Role(False, c, None) for k, c in enumerate(cells) if key_of(c) in lacking}


def _path_roles(cells: Sequence[str], joints: frozenset[str]) -> dict[int, _Role]:
    """Take a column named for a joint as its path, with or without a word such as `target`."""
    roles = {}
    for column, cell in enumerate(cells):
        *name, last = _words(cell) or [""]
        if key_of(cell) in joints:
            roles[column] = _Role(False, cell, None)
        elif (stated := _BRACKETED_UNIT.fullmatch(cell)) and key_of(stated[1]) in joints:
            roles[column] = _Role(False, stated[1], stated[2].lower())
        elif last in _UNIT_WORDS and "_".join(name) in joints:
            roles[column] = _Role(False, re.sub(r"[\W_]+[^\W_]*\W*$", "", cell), _UNIT_WORDS[last])
        elif role := _role(cell):
            roles[column] = replace(role, is_command=False)
    return roles


def _matching(cells: Sequence[str], patterns: str) -> dict[int, str]:
    """Return the columns that patterns such as "q*_out" select, with what the * stands for."""
    found: dict[int, str] = {}
    for pattern in (part.strip() for part in patterns.split(",")):
        before, star, after = pattern.partition("*")
        wanted = re.escape(before) + ("(.+)" + re.escape(after) if star else "")
        for column, cell in enumerate(cells):
            if match := re.fullmatch(wanted, cell, re.IGNORECASE):
                found[column] = match[1].strip("_. ") if star else f"joint_{len(found)}"
    return found


def time_unit_of(cell: str) -> str | None:
    """Return the unit that a time column's name states."""
    return next((_TIME_UNIT_WORDS[w] for w in _words(cell)[::-1] if w in _TIME_UNIT_WORDS), None)


def time_columns(cells: Sequence[str]) -> list[int]:
    """Return the columns that are named as a clock is."""
    words = [set(_words(cell)) for cell in cells]
    plain = _TIME_WORDS | _TIME_UNIT_WORDS.keys() | {"unix", "epoch", "utc", "in"}
    exact = [k for k, found in enumerate(words) if found and found <= plain]
    return exact or [k for k, found in enumerate(words) if found & {"time", "timestamp"}]


def _episode_columns(cells: Sequence[str]) -> list[int]:
    found = [k for k, cell in enumerate(cells) if _EPISODE_KEYS.fullmatch(key_of(cell))]
    return [k for k in found if key_of(cells[k]).startswith("ep")] or found


def _one(
    cells: Sequence[str], named: str | None, candidates: list[int], flag: str, source: str
) -> int | None:
    if named:
        candidates = [k for k, cell in enumerate(cells) if key_of(cell) == key_of(named)][:1]
        if not candidates:
            raise LogError(f"{source} has no column {named!r} for {flag}: {listed(cells, 40)}.")
    if len(candidates) > 1:
        options = listed([cells[k] for k in candidates])
        raise LogError(f"{source} has several candidates for {flag}: {options}. Choose one.")
    return candidates[0] if candidates else None
