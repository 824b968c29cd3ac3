"""Checks of single values. Each returns the value in the one form that is kept and stored."""

import math
import re
import reprlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError

T = TypeVar("T")
Shape = tuple[int | None, ...]  # None stands for any length.

_RIGID_TOLERANCE = 1e-5  # Lets a matrix typed with six decimals pass.
_ROUNDING = 1e-9  # Another machine may compute the last bits differently.
_KINDS: dict[type, tuple[str, str]] = {
    float: ("iuf", "numbers"),
    np.int64: ("iu", "whole numbers"),
    bool: ("b", "booleans"),
}


@contextmanager
def within(place: object) -> Iterator[None]:
    """Name the file, unit or phase in any refusal raised inside the block."""
    try:
        yield
    except PrototypeError as error:
        raise PrototypeError(f"{place}: {error}") from error


def keep(record: object, **values: object) -> None:
    """Put checked values into a frozen record, from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(record, name, value)


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise PrototypeError(f"{name} must be a {kind.__name__}, not {reprlib.repr(value)}.")
    return value


def text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _refusal(name, "text that is not empty", value)
    return str(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise _refusal(name, f"one of {', '.join(options)}", value)
    return str(value)


def sha256(name: str, value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch("[0-9a-f]{64}", value):
        raise _refusal(name, "a SHA-256 of 64 lower-case hex digits", value)
    return value


def whole(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise _refusal(name, f"a whole number of {least} or more", value)
    return int(value)


def number(name: str, value: Any, least: float = -math.inf) -> float:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and abs(value) < 1e38):  # Also stops NaN, and integers too large for a float.
        raise _refusal(name, "a finite number", value)
    if float(value) < least:
        raise _refusal(name, f"{least:g} or more", value)
    return float(value)


def items(name: str, values: object, kind: type[T]) -> tuple[T, ...]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise _refusal(name, "a list", values)
    return tuple(instance(f"{name}[{k}]", value, kind) for k, value in enumerate(values))


def names(name: str, values: object) -> tuple[str, ...]:
    found = tuple(text(f"each of {name}", value) for value in items(name, values, str))
    if repeated := [value for value, count in Counter(found).items() if count > 1]:
        raise PrototypeError(f"{repeated[0]!r} is repeated in {name}. Give each name once.")
    return found


def array(name: str, value: object, shape: Shape, dtype: type = float) -> Any:
    """Return a finite, read-only copy, so that no caller's array is shared."""
    kinds, wanted = _KINDS[dtype]
    try:
        given = np.asarray(value)
    except ValueError as error:
        raise PrototypeError(f"{name} must have rows of one length.") from error
    if given.dtype.kind not in kinds:
        raise _refusal(name, f"an array of {wanted}", value)
    sizes = zip(shape, given.shape, strict=False)
    if given.ndim != len(shape) or any(want not in (None, size) for want, size in sizes):
        expected = str(shape).replace("None", "any")
        raise PrototypeError(f"{name} must have the shape {expected}, not {given.shape}.")
    copy: Any = np.array(given, dtype=dtype, order="C")
    if not (finite := np.isfinite(copy)).all():
        row = np.unravel_index(finite.argmin(), copy.shape)[0]
        raise PrototypeError(f"{name} is not finite in row {row}. Repair or cut that row.")
    copy.flags.writeable = False
    return copy


def clock(name: str, value: object, rows: int) -> Floats:
    times: Floats = array(name, value, (rows,))
    if (back := np.flatnonzero(times[1:] < times[:-1])).size:
        raise PrototypeError(f"{name} run backwards at sample {back[0] + 1}. Repair the clock.")
    return times


def rigid(name: str, value: object) -> Floats:
    matrix: Floats = array(name, value, (4, 4))
    rotation = np.clip(matrix[:3, :3], -2, 2)  # Wild values must not overflow below.
    skew = np.abs(rotation.T @ rotation - np.eye(3)).max()
    last_row = np.abs(matrix[3] - (0, 0, 0, 1)).max()
    if max(skew, last_row) > _RIGID_TOLERANCE or np.linalg.det(rotation) < 0:
        raise PrototypeError(
            f"{name} is not a rigid transform. Give a rotation without scale or mirroring, the"
            " position in the last column, and 0 0 0 1 as the last row."
        )
    return matrix


def poses(name: str, value: object, rows: int) -> Floats:
    """Check rows of a position and a unit quaternion."""
    found: Floats = array(name, value, (rows, 7))
    lengths = np.hypot.reduce(found[:, 3:], axis=1)
    if (bad := np.flatnonzero(np.abs(lengths - 1) > 1e-3)).size:
        raise PrototypeError(
            f"{name} has a quaternion of length {lengths[bad[0]]:.4g} in row {bad[0]}. Each row"
            " must be a position, then a unit quaternion."
        )
    return found


def keys(
    name: str, value: object, required: Collection[str], optional: Collection[str] = ()
) -> dict[str, Any]:
    """Check a table's keys. An unknown one may carry a meaning that we would lose."""
    if not isinstance(value, dict):
        raise _refusal(name, "an object with keys", value)
    known = [*required, *optional]
    if unknown := [key for key in value if key not in known]:
        raise PrototypeError(
            f"{name} has the unknown key {reprlib.repr(unknown[0])}. Use only {', '.join(known)}."
        )
    if missing := [key for key in required if key not in value]:
        raise PrototypeError(f"{name} lacks {', '.join(missing)}. Add what is missing.")
    return value


def agree(found: Any, expected: Any) -> bool:
    """Tell whether stored numbers are those that were computed again."""
    found, expected = np.asarray(found), np.asarray(expected)
    comparable = found.dtype.kind in "biuf" and found.shape == expected.shape
    return comparable and np.allclose(found, expected, rtol=0, atol=_ROUNDING)


def _refusal(name: str, wanted: str, value: object) -> PrototypeError:
    return PrototypeError(f"{name} must be {wanted}, not {reprlib.repr(value)}.")
