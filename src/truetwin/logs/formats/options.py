"""What the user can tell a reader where a guess is impossible."""

from dataclasses import dataclass
from typing import Literal

from truetwin.errors import LogError


@dataclass(frozen=True)
class ReadOptions:
    """Names of columns or topics. Each reader uses those that its format has."""

    state: str | None = None
    command: str | None = None
    time: str | None = None
    time_unit: str | None = None
    episode: str | None = None
    rate_hz: float | None = None
    path_of: frozenset[str] = frozenset()  # the keys of its joints, if the file may be a motion

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0 < self.rate_hz < 1e6:
            raise LogError(f"--rate must be a positive number of frames a second: {self.rate_hz}.")

    def single(self, which: Literal["state", "command"]) -> str | None:
        """Return the one column or topic that was named."""
        name: str | None = getattr(self, which)
        return name.strip() if name else None
