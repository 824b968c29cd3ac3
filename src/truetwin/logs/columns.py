"""Name a log's columns, and pair each state with its command."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from truetwin.errors import LogError
from truetwin.logs.raw import Finding, RawLog, unnamed
from truetwin.logs.recording import Episode

MAX_JOINTS = 200

_SKIP = ("-", "_", "")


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
    chosen = {k: joint for k, joint in enumerate(wanted) if joint is not None}
    _check_names(log.source, list(chosen.values()))

    commands: dict[int, int] = {}
    findings = list(log.findings)
    if log.command_names:
        offered = parse_names(command_joints, log.command_names, "--command-joints")
        commands = _commands_for(log, wanted, offered, flagged=command_joints is not None)
        lone = [log.state_names[k] for k in chosen if k not in commands]
        spare = [name for k, name in enumerate(offered) if name and k not in commands.values()]
        findings += [
            Finding("unpaired", f"There are no {lacking} for {listed(names)}: left out.")
            for lacking, names in (("commands", lone), ("states", spare))
            if names
        ]
        chosen = {k: joint for k, joint in chosen.items() if k in commands}

    names = [log.state_names[k] if log.named else joint for k, joint in chosen.items()]
    paired = take(log, list(chosen), [commands[k] for k in chosen if commands], names)
    named = log.named or bool(joints)
    return replace(paired, findings=tuple(findings), named=named), list(chosen.values())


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
            lambda e: replace(e, position=e.position[:, states], command=e.command[:, commands]),
        )
    renamed = {log.state_names[k]: name for k, name in zip(states, names, strict=True)}
    return replace(
        log,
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
    raise LogError(
        f"In {log.source}, the {len(log.command_names)} commands ({listed(log.command_names)})"
        f" cannot be matched to the {len(log.state_names)} states ({listed(log.state_names)})."
        " Give each column's joint with --joints and --command-joints, or - to leave it out."
    )
