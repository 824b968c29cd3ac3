"""Errors that the user can fix. Anything else that escapes is a bug in truetwin."""


class TruetwinError(Exception):
    """Bad input. The message names the place, the cause and the fix."""


class VideoError(TruetwinError):
    """A camera's footage is absent, damaged or too large."""


class LogError(TruetwinError):
    """A log cannot be read, or cannot serve the job."""


class RobotError(TruetwinError):
    """A robot model cannot be loaded, or does not match the log."""


class TwinError(TruetwinError):
    """A twin cannot be opened, or cannot be used as asked."""


class UnsafeMotionError(TwinError):
    """A motion would harm the arm, and was neither written nor sent.

    `hazard` has its `kind`, `time_s`, `parts`, `episode`, `line` and `message`.
    """

    def __init__(self, message: str, hazard: dict[str, object] | None = None) -> None:
        super().__init__(message)
        self.hazard = hazard or {}


class ArmError(TruetwinError):
    """A real arm cannot be reached, or is not fit to be moved."""


class ForecastError(TruetwinError):
    """A forecaster cannot be fitted, opened or used as asked."""


class GradeError(TruetwinError):
    """A world or a controller cannot be graded as asked."""


class PrototypeError(TruetwinError, ValueError):
    """A motion prototype, its source or its bundle breaks the contract."""


class TaskError(TruetwinError):
    """A task cannot be annotated, opened or expanded as asked."""


class DatasetError(TruetwinError):
    """A dataset cannot be recorded, resumed or opened as asked."""


class PolicyError(TruetwinError):
    """A policy cannot be trained, opened or run as asked."""


class WorkbenchError(TruetwinError):
    """A scene, a residual model, a plan or a run that cannot be used."""


class AssistantError(TruetwinError):
    """A language model, its sandbox or its workspace cannot be used as asked."""


class WorkerError(TruetwinError):
    """Workers or a cluster cannot be used as asked."""


class ViewError(TruetwinError):
    """Something cannot be shown in the browser as asked."""


class OutputError(TruetwinError):
    """A result cannot be written where it was asked for."""


def first_line(error: BaseException) -> str:
    """Return the gist of another library's error, short enough to quote."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
