"""What is wrong with a motion, and the error that refuses it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from truetwin.errors import UnsafeMotionError

Kind = Literal["table", "self", "limit", "speed", "jump", "unit"]


@dataclass(frozen=True)
class Hazard:
    """The first place at which a motion is not safe."""

    kind: Kind
    time_s: float
    parts: tuple[str, ...]  # a joint, or the two things that would meet
    what: str  # the cause and the fix, to follow "At 1.2 s,"
    episode: str | None = None
    line: int | None = None  # of a table

    def error(self, subject: str) -> UnsafeMotionError:
        """Return the refusal of a motion, which `subject` names."""
        place = f"At {self.time_s:.2f} s"
        place += f" of episode {self.episode}" if self.episode is not None else ""
        place += f" (line {self.line})" if self.line is not None else ""
        message = f"{subject} is not safe. {place}, {self.what}"
        details: dict[str, Any] = asdict(self) | {"parts": list(self.parts), "message": message}
        del details["what"]
        return UnsafeMotionError(message, details)
