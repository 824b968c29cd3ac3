"""Name a log's columns, and pair each state with its command."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from truetwin.errors import LogError
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Episode

_SKIP = ("-", "_", "")


def key_of(name: str) -> str:
    """Reduce a joint's name to what is the same in every spelling of it."""
    key = re.sub(r"[\W_]+", "_", name.casefold()).strip("_")
    return re.sub(r"^main_|_(pos|position)$", "", key) or key


def listed(names: Sequence[str], most: int = 16) -> str:
    """Join names for a message."""
    shown = ", ".join(name[:60] for name in names[:most])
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
    wanted = parse_names(joints, log.state_names, "--joints")
    states = [k for k, joint in enumerate(wanted) if joint is not None]
    if not states:
        raise LogError(f"{log.source} has no joint left to use.")
    keys = [key_of(wanted[k] or "") for k in states]
    if twice := [
        wanted[k] or "" for k, key in zip(states, keys, strict=True) if keys.count(key) > 1
    ]:
        raise LogError(
            f"{log.source} has two joints named {twice[0]!r}. Rename them with --joints."
        )

    commands: list[int] = []
    findings = list(log.findings)
    if log.command_names:
        found = _commands_for(log, wanted, command_joints)
        if lone := [log.state_names[k] for k in states if found[k] is None]:
            findings.append(
                Finding("unpaired", f"There are no commands for {listed(lone)}: left out.")
            )
        states = [k for k in states if found[k] is not None]
        commands = [column for k in states if (column := found[k]) is not None]
        if spare := [name for k, name in enumerate(log.command_names) if k not in found]:
            findings.append(
                Finding("unpaired", f"There are no states for {listed(spare)}: left out.")
            )

    chosen = [wanted[k] or "" for k in states]
    names = tuple(log.state_names[k] for k in states) if log.named else tuple(chosen)
    units = {
        new: log.units[old]
        for k, new in zip(states, names, strict=True)
        if (old := log.state_names[k]) in log.units
    }
    paired = take(log, states, commands, names)
    return replace(
        paired, units=units, findings=tuple(findings), named=log.named or bool(joints)
    ), chosen


def take(log: RawLog, states: list[int], commands: list[int], names: Sequence[str]) -> RawLog:
    """Keep some columns of a log, in a new order."""
    if states != list(range(len(log.state_names))) or commands != list(
        range(len(log.command_names))
    ):
        log = each_episode(
            log,
            lambda e: replace(e, position=e.position[:, states], command=e.command[:, commands]),
        )
    return replace(log, state_names=tuple(names), command_names=tuple(names) if commands else ())


def each_episode(log: RawLog, change: Callable[[Episode], Episode]) -> RawLog:
    """Return the log with every episode changed."""
    return replace(log, episodes={number: change(e) for number, e in log.episodes.items()})


def _commands_for(log: RawLog, wanted: list[str | None], flag: str | None) -> list[int | None]:
    """Return each state column's command column."""
    offered = parse_names(flag, log.command_names, "--command-joints")
    keys = [key_of(name) if name else None for name in offered]
    same_width = len(log.command_names) == len(log.state_names)
    if flag or log.named or same_width:
        own: list[str | None] = list(log.state_names)
        found = [
            next((keys.index(key_of(n)) for n in (new, old) if n and key_of(n) in keys), None)
            for new, old in zip(wanted if flag else own, own, strict=True)
        ]
        if any(column is not None for column in found):
            return found
    kept = [k for k, joint in enumerate(wanted) if joint is not None]
    nameless = all(re.fullmatch(r"joint_\d+", name) for name in log.command_names)
    if nameless and not flag and len(log.command_names) in (len(kept), len(wanted)):
        order = list(range(len(wanted))) if same_width else kept
        return [order.index(k) if k in order else None for k in range(len(wanted))]
    raise LogError(
        f"In {log.source}, the {len(log.command_names)} commands ({listed(log.command_names)})"
        f" cannot be matched to the {len(log.state_names)} states ({listed(log.state_names)})."
        " Give each column's joint with --joints and --command-joints, or - to leave it out."
    )
