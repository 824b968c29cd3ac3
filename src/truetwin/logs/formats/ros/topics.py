"""Choose the topics that hold the states and the commands, or list the candidates."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truetwin.errors import LogError
from truetwin.logs.columns import listed
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.formats.ros.bag import Topic
from truetwin.logs.formats.ros.messages import ARRAY, CONTROLLER, JOINT_STATE, TRAJECTORY, TYPES
from truetwin.logs.formats.ros.speed_scaling import is_scaling
from truetwin.logs.formats.ros.streams import Content, TopicStream
from truetwin.logs.raw import Finding

_COMMAND = re.compile(
    r"command|cmd|target|goal|desired|set_?point|reference|(?<![a-z])(action|ctrl$)", re.IGNORECASE
)
_NOT_POSITION = re.compile(
    r"velocit|effort|torque|(?<![a-z])(vel|eff|twist|wrench|cartesian|pose)(?![a-z])", re.IGNORECASE
)
_MOST_LISTED = 20


@dataclass(frozen=True, eq=False)
class TopicChoice:
    """The topics to use, and what they hold."""

    states: list[Content]
    commands: dict[Topic, Content]
    scalings: list[TopicStream]  # of the speed at which trajectories are played
    findings: list[Finding]


def choose(
    source: Path,
    present: Collection[Topic],
    options: ReadOptions,
    read: Callable[[Collection[Topic]], Mapping[Topic, Content]],
) -> TopicChoice:
    """Follow the flags. Without them, go by the topics' types, names and joints."""
    known = sorted(topic for topic in present if topic.type in TYPES)
    states = _named(source, present, options.state, "--state")
    commands = _named(source, present, options.command, "--command")
    free = [topic for topic in known if topic not in states + commands]
    states = states or _likely_states(free) or [t for t in commands if t.type == CONTROLLER]
    if not states:
        fix = "Name one with --state." if known else "Record sensor_msgs/JointState."
        raise LogError(
            f"{source} has no topic of measured joint positions. It has"
            f" {_listed(known or sorted(present))}. {fix}"
        )
    if not commands:
        commands = [t for t in known if t.type == CONTROLLER or t not in states]
        commands = [t for t in _without_twins(commands) if _is_command(t)]

    content = read({*states, *commands})
    if empty := [t for t in states if not content[t].measured]:
        states = [] if options.state else [t for t in states if t not in empty]
        if not states:
            raise LogError(
                f"In {source}, {empty[0]} has no measured positions. Name another topic with"
                f" --state, from: {_listed(known)}."
            )
    # Even if the user named both: they may be two arms whose joints have the same names.
    rivals = [topic for topic in states if content[topic].joints or not options.state]
    _refuse_rivals(source, rivals, content, "states", "--state", known)
    idle = [t for t in commands if not content[t].has_commands]
    if idle and options.command:
        raise LogError(
            f"In {source}, {idle[0]} has no positions. Commands of velocity or effort are not read."
        )
    commands = [topic for topic in commands if topic not in idle]
    if not options.command:
        measured = set[str]().union(*(content[topic].joints for topic in states))
        commands = _in_force(commands, content, measured)
        _refuse_rivals(source, commands, content, "commands", "--command", known)

    used = list(dict.fromkeys(states + commands))
    findings = [finding for topic in used for finding in content[topic].findings]
    others = [topic for topic in known if topic not in used]
    unclear = [t for t in others if t not in idle and not _NOT_POSITION.search(t.name)]
    if unclear and not commands and not options.state:
        raise LogError(
            f"Cannot tell which topic of {source} holds the commands, if any. Name it with"
            f" --command, or pass only --state to read none. The candidates: {_listed(known)}."
        )
    if others and not (options.state and options.command):
        message = (
            f"The states are from {_names(states)} and the commands from {_names(commands)}."
            f" Not used: {_listed(others)}. --state and --command choose otherwise."
        )
        findings.append(Finding("topics", message))
    scaling = sorted(filter(is_scaling, present)) if TRAJECTORY in {t.type for t in used} else []
    scalings = [stream for scaled in read(scaling).values() for stream in scaled.targets]
    commanded = {t: content[t] for t in commands}
    return TopicChoice([content[t] for t in states], commanded, scalings, findings)


def _named(source: Path, present: Collection[Topic], text: str | None, flag: str) -> list[Topic]:
    types = [kind for kind in TYPES if flag == "--command" or kind != TRAJECTORY]
    offered = sorted(topic for topic in present if topic.type in types)
    chosen: list[Topic] = []
    for name in filter(None, (part.strip() for part in (text or "").split(","))):
        same = [topic for topic in present if topic.name.strip("/") == name.strip("/")]
        if not (usable := [topic for topic in same if topic in offered]):
            problem = f"{same[0]} is of the wrong type" if same else f"{name} has no messages"
            raise LogError(f"In {source}, {problem}. {flag} takes: {_listed(offered)}.")
        chosen += usable
    return list(dict.fromkeys(chosen))


def _likely_states(topics: Sequence[Topic]) -> list[Topic]:
    plain = [t for t in topics if t.type == JOINT_STATE and not _COMMAND.search(t.name)]
    usual = [topic for topic in plain if topic.name.strip("/") == "joint_states"]
    return usual or plain or [t for t in _without_twins(topics) if t.type == CONTROLLER]


def _without_twins(topics: Sequence[Topic]) -> list[Topic]:
    """Drop a controller's `state` where it publishes the same as `controller_state`."""

    def has_twin(topic: Topic) -> bool:
        newer = Topic(topic.name.removesuffix("/state") + "/controller_state", CONTROLLER)
        return topic.type == CONTROLLER and newer in topics

    return [topic for topic in topics if not has_twin(topic)]


def _is_command(topic: Topic) -> bool:
    if topic.type in (CONTROLLER, TRAJECTORY):
        return True
    # Only its name tells an array of positions from one of velocities.
    other_quantity = topic.type == ARRAY and _NOT_POSITION.search(topic.name)
    return bool(_COMMAND.search(topic.name)) and not other_quantity


def _in_force(
    topics: list[Topic], content: Mapping[Topic, Content], measured: set[str]
) -> list[Topic]:
    """Drop commands to other robots, and trajectories whose controller reports its set point."""
    ours = [t for t in topics if not content[t].joints or content[t].joints & measured] or topics
    reported = set[str]().union(*(content[t].joints for t in ours if t.type == CONTROLLER))
    kept = [t for t in ours if t.type != TRAJECTORY or not content[t].joints <= reported]
    # Nameless columns will be matched by order, and an arm's joints come before its gripper.
    return sorted(kept, key=lambda t: -sum(s.position.shape[1] for s in content[t].targets))


def _refuse_rivals(
    source: Path,
    topics: Sequence[Topic],
    content: Mapping[Topic, Content],
    what: str,
    flag: str,
    known: Sequence[Topic],
) -> None:
    """Several topics go together only if they cannot be about the same joints."""

    def shape(topic: Topic) -> set[str] | set[int]:
        return content[topic].joints or {s.position.shape[1] for s in content[topic].targets}

    for one, other in itertools.combinations(topics, 2):
        if not shape(one).isdisjoint(shape(other)):
            raise LogError(
                f"In {source}, both {one.name} and {other.name} could hold the {what} of the same"
                f" joints. Choose with {flag}. The candidates: {_listed(known)}."
            )


def _names(topics: Sequence[Topic]) -> str:
    return ", ".join(topic.name for topic in topics) or "no topic"


def _listed(topics: Sequence[Topic]) -> str:
    return listed(list(map(str, topics)), _MOST_LISTED, longest=None) or "no messages"
