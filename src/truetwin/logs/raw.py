"""A log as its file has it: the file's own names and units, and what the reader noticed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from truetwin.logs.recording import Episode

LARGEST_VALUE = 1e9
"""A position beyond this, in any unit, is damage and counts as NaN."""

MAX_EPISODES = 100_000


@dataclass(frozen=True)
class Finding:
    """Something that the user should know about a log."""

    kind: str
    message: str
    joint: str | None = None
    episode: str | None = None
    fatal: bool = False  # the log cannot be fitted
    skips_episode: bool = False


@dataclass(frozen=True, eq=False)
class RawLog:
    """Episodes with one column for each state name and each command name. Times are seconds."""

    source: str
    format: str
    state_names: tuple[str, ...]
    command_names: tuple[str, ...]
    episodes: Mapping[int, Episode]  # by the number that `--episodes` selects
    skipped: Mapping[int, Finding] = field(default_factory=dict)  # damaged ones, likewise
    units: Mapping[str, str] = field(default_factory=dict)  # that the file states, by state name
    findings: tuple[Finding, ...] = ()
    named: bool = True  # false if the names are ours, because the file has none
    is_drawn: bool = False  # its states are a motion that someone drew up, and it has no commands
    looks_measured: bool = False  # though read as drawn up, its columns are named like states
    is_simulated: bool = False  # `play` recorded it in a twin
    robot: str | None = None  # the built-in robot that the format implies
    robot_type: str | None = None  # what the log's own description calls the robot
    command_units: Mapping[str, str] = field(default_factory=dict)  # as `units`, by command name


def skipped(episode: str, cause: str, kind: str = "damaged_episode") -> Finding:
    """Record why an episode is left out."""
    return Finding(
        kind, f"Episode {episode} is skipped: {cause}", episode=episode, skips_episode=True
    )


def unnamed(count: int) -> tuple[str, ...]:
    """Return names for columns that have none."""
    return tuple(f"joint_{index}" for index in range(count))
