"""Name a log's columns, and pair each state with its command."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from truetwin.errors import LogError
from truetwin.logs.raw import Finding, RawLog, unnamed
from truetwin.logs.recording import Episode
from truetwin.logs.units.survey import side_by_side

MAX_JOINTS = 200

_FLAG = "--command-joints"
_SKIP = ("-", "_", "")
_NO_POSITION = re.compile(
    r"(^|_)(q?vel|velocity|torque|effort)(_?\d+)?$|_(speed|current|load|eff|tau|temperature)$"
)
_HAND = re.compile("gripper|finger|jaw", re.IGNORECASE)
_WHOLE_ARM = 5  # joints. So many are an arm of their own, whatever else the robot has.
_SAME_MOTION = 0.5  # the most that a state differs from its command, in the command's spreads
_CLEAR_LEAD = 2.0  # times as far must any other state be


def key_of(name: str) -> str:
    """Reduce a joint's name to what is the same in every spelling of it."""
    key = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")
    return re.sub(r"^main_|_(pos|position)$", "", key) or key


def listed(names: Sequence[str], most: int = 16, longest: int | None = 60) -> str:
    """Join names for a message."""
    shown = ", ".join(name[:longest] for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def parse_names(text: str | None, names: Sequence[str], flag: str) -> list[str | None]:
    """Read a flag that gives each column's joint, in order or as COLUMN=JOINT; "-" drops one."""
    joints: list[str | None] = list(names)
    if text is None:
        return joints
    parts = [part.strip() for part in text.split(",")]
    if not all("=" in part for part in parts):
        if len(parts) != len(names):
            raise LogError(
                f"{flag} has {len(parts)} names for {len(names)} columns: {listed(names)}."
            )
        return [None if part in _SKIP else part for part in parts]
    keys = [key_of(name) for name in names]
    for column, _, joint in (part.partition("=") for part in parts):
        if key_of(column) not in keys:
            raise LogError(f"{flag} names {column!r}, but the columns are {listed(names)}.")
        joints[keys.index(key_of(column))] = None if joint.strip() in _SKIP else joint.strip()
    return joints


def pair(log: RawLog, joints: str | None, command_joints: str | None) -> tuple[RawLog, list[str]]:
    """Return the log with one command column for each state column, and each column's joint.

    A log with no commands keeps its states, so that it can still be described.
    """
    if (width := max(len(log.state_names), len(log.command_names))) > MAX_JOINTS:
        raise LogError(f"{log.source} has {width:,} joints; the limit is {MAX_JOINTS}.")
    wanted = parse_names(joints, log.state_names, "--joints")
    offered = parse_names(command_joints if log.command_names else None, log.command_names, _FLAG)
    others = [n for n in dict.fromkeys(wanted + offered) if n and _NO_POSITION.search(key_of(n))]
    wanted, offered = ([None if n in others else n for n in own] for own in (wanted, offered))
    for kind, own in (("states", wanted), ("commands", offered)):
        if others and own and not any(own):
            raise LogError(
                f"The {kind} of {log.source} are not positions: {listed(others)}. A twin needs the"
                " positions that were commanded and measured. Name them with --state and --command."
            )
    chosen = {k: joint for k, joint in enumerate(wanted) if joint is not None}
    _check_names(log.source, list(chosen.values()))

    commands: dict[int, int] = {}
    findings = list(log.findings)
    if others:
        findings.append(Finding("unpaired", f"Not positions, and left out: {listed(others)}."))
    if log.command_names:
        commands = _commands_for(log, wanted, offered, flagged=command_joints is not None)
        if moving := _by_motion(log, wanted, offered, commands):
            commands |= moving
            pairs = [f"{log.command_names[c]} with {log.state_names[k]}" for k, c in moving.items()]
            message = f"Commands are paired with states by their motion: {listed(pairs, 16, 130)}."
            findings.append(Finding("paired_by_motion", message))
        if not commands:
            raise LogError(
                f"In {log.source}, the {len(offered)} commands ({listed(log.command_names)}) cannot"
                f" be matched to the {len(wanted)} states ({listed(log.state_names)}). Give each"
                " column's joint with --joints and --command-joints, or - to leave it out."
            )
        findings += _unpaired(log, chosen, offered, commands)
        chosen = {k: joint for k, joint in chosen.items() if k in commands}

    names = [log.state_names[k] if log.named else joint for k, joint in chosen.items()]
    paired = take(log, list(chosen), [commands[k] for k in chosen if commands], names)
    named = log.named or bool(joints)
    return replace(paired, findings=tuple(findings), named=named), list(chosen.values())


def _by_motion(
    log: RawLog, wanted: list[str | None], offered: list[str | None], paired: dict[int, int]
) -> dict[int, int]:
    """Pair columns whose names differ, where each is clearly the nearest to the other.

    It is all of them or none, since a part would pass for the whole arm.
    """
    lone = [k for k, name in enumerate(wanted) if name and k not in paired]
    spare = [k for k, name in enumerate(offered) if name and k not in paired.values()]
    # Commands that have only a place in an array need --command-joints.
    nameless = log.command_names == unnamed(len(offered)) or any(
        log.command_names[k].endswith("]") for k in spare
    )
    if nameless or not (lone and spare and log.named):
        return {}
    samples = [(s, c) for s, c in side_by_side(list(log.episodes.values())) if len(s)]
    if not samples:
        return {}
    gaps = [[np.abs(s[:, lone].T - c[:, k]).mean(axis=1) for k in spare] for s, c in samples]
    apart, command = np.min(gaps, axis=0), samples[0][1]
    found = {}
    for row, column in enumerate(apart.argmin(axis=1).tolist()):
        rivals = np.append(np.delete(apart[row], column), np.delete(apart[:, column], row))
        most = min(_SAME_MOTION * command[:, spare[row]].std(), *rivals / _CLEAR_LEAD, np.inf)
        if apart[row, column] < most:
            found[lone[column]] = spare[row]
    return found if len(found) == min(len(lone), len(spare)) else {}


def _unpaired(
    log: RawLog, chosen: dict[int, str], offered: list[str | None], commands: dict[int, int]
) -> list[Finding]:
    """Name the columns that have no partner. If they are most of the arm, nothing can be fitted."""
    lone = [log.state_names[k] for k in chosen if k not in commands]
    spare = [name for k, name in enumerate(offered) if name and k not in commands.values()]
    dropped = {key_of(n) for n, own in zip(log.command_names, offered, strict=True) if not own}
    kept = sum(not _HAND.search(chosen[k]) for k in chosen if k in commands)
    findings = []
    for lacking, names, flag in (("commands", lone, "--joints"), ("states", spare, _FLAG)):
        message = f"There are no {lacking} for {listed(names)}"
        lost = sum(not _HAND.search(name) and key_of(name) not in dropped for name in names)
        if kept < min(lost, _WHOLE_ARM):
            message += (
                f", which is most of the arm in {log.source}. Pair them with {_FLAG} COLUMN=JOINT,"
                f" or leave them out with {flag} COLUMN=-."
            )
            findings.append(Finding("unpaired", message, fatal=True))
        elif names:
            findings.append(Finding("unpaired", f"{message}: left out."))
    return findings


def _check_names(source: str, joints: Sequence[str]) -> None:
    if not joints:
        raise LogError(f"{source} has no joint left to use.")
    counts = Counter(map(key_of, joints))
    for joint in joints:
        if counts[key_of(joint)] > 1:
            raise LogError(f"{source} has two joints named {joint!r}. Rename them with --joints.")
        if not joint.strip() or not joint.isprintable():
            raise LogError(f"{source} has a joint named {joint[:60]!r}. Rename it with --joints.")


def take(log: RawLog, states: list[int], commands: list[int], names: Sequence[str]) -> RawLog:
    """Keep some columns of a log, in a new order and under new names."""
    as_they_are = list(range(len(log.state_names))), list(range(len(log.command_names)))
    if (states, commands) != as_they_are:
        log = each_episode(
            log,
            lambda e: replace(
                e,
                position=e.position[:, states],
                command=e.command[:, commands],
                efforts=e.efforts and e.efforts.columns(states),
            ),
        )
    renamed = {log.state_names[k]: name for k, name in zip(states, names, strict=True)}
    stated = [log.command_units.get(log.command_names[k]) for k in commands]
    return replace(
        log,
        command_units={name: unit for name, unit in zip(names, stated, strict=False) if unit},
        state_names=tuple(names),
        command_names=tuple(names) if commands else (),
        units={renamed[name]: unit for name, unit in log.units.items() if name in renamed},
    )


def each_episode(log: RawLog, change: Callable[[Episode], Episode]) -> RawLog:
    """Return the log with every episode changed."""
    return replace(log, episodes={number: change(e) for number, e in log.episodes.items()})


def _commands_for(
    log: RawLog, wanted: list[str | None], offered: list[str | None], flagged: bool
) -> dict[int, int]:
    """Return the command column of each state column that has one."""
    by_key = {key_of(name): column for column, name in enumerate(offered) if name}
    kept = [k for k, joint in enumerate(wanted) if joint is not None]
    same_width = len(offered) == len(wanted)
    # Our own names for nameless columns say nothing of which belong together, even if the states
    # happen to be called joint_1 and so on.
    nameless = tuple(log.command_names) == unnamed(len(offered))
    misleading = nameless and same_width and set(log.command_names) != set(log.state_names)
    if flagged or ((log.named or same_width) and not misleading):
        found = {}
        for k, (new, old) in enumerate(zip(wanted, log.state_names, strict=True)):
            keys = [key_of(name) for name in ((new, old) if flagged else (old, new)) if name]
            if columns := [by_key[key] for key in keys if key in by_key]:
                found[k] = columns[0]
        if any(k in found for k in kept):
            return found
    if all(re.fullmatch(r"joint_\d+", name) for name in log.command_names) and not flagged:
        if same_width:
            return {k: k for k in range(len(wanted))}
        if len(offered) == len(kept):
            return {k: column for column, k in enumerate(kept)}
    return {}
