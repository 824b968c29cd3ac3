"""The annotations by which pydantic checks records and arguments, and how it is made to."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from typing import Annotated, Any, ParamSpec, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    create_model,
)

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError

T = TypeVar("T")
P = ParamSpec("P")

_LARGEST = 1e38  # Products of numbers up to this do not overflow.
_RIGID_TOLERANCE = 1e-5  # Lets a matrix typed with six decimals pass.
_QUATERNION_TOLERANCE = 1e-3  # Lets one typed with three decimals pass.
_ROUNDING = 1e-9  # Another machine may compute the last bits differently.
_DTYPE_KINDS: dict[type, tuple[str, str]] = {
    float: ("iuf", "numbers"),
    np.int64: ("iu", "whole numbers"),
    bool: ("b", "booleans"),
}


@contextmanager
def within(place: object) -> Iterator[None]:
    """Name the file, unit or phase in any refusal raised inside the block."""
    try:
        yield
    except ValidationError as error:
        raise PrototypeError(f"{place}: {storage.explain(error)}") from error
    except PrototypeError as error:
        raise PrototypeError(f"{place}: {error}") from error


def fields(record: object) -> None:
    """Check a frozen dataclass by its annotations, and keep the checked values. Use `within`."""
    vars(record).update(_validated(type(record), vars(record)))


def arguments(function: Callable[P, T]) -> Callable[P, T]:
    """Check a function's arguments by their annotations."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        with within(function.__name__):
            values: Any = _validated(function, signature.bind(*args, **kwargs).arguments)
        return function(**values)  # type: ignore[call-arg]

    return checked


def build(kind: type[T], content: object) -> T:
    """Make a dataclass from stored keys. An unknown one may carry a meaning that we would lose."""
    return kind(**_validated(kind, content))


def _validated(owner: Any, values: object) -> dict[str, Any]:
    return dict(_model_of(owner).model_validate(values, context={}))


@cache
def _model_of(owner: Any) -> type[BaseModel]:
    definitions: Any = {
        name: (given.annotation, ... if given.default is given.empty else given.default)
        for name, given in inspect.signature(owner).parameters.items()
    }
    return create_model(owner.__name__, __base__=storage.Record, **definitions)


def array(*shape: int | str | None, dtype: type = float) -> PlainValidator:
    """Annotate a finite array, which is kept as a read-only copy.

    In the `shape`, None is any length, and a letter is the same length throughout a record.
    """
    kinds, noun = _DTYPE_KINDS[dtype]

    def validate(value: object, info: ValidationInfo) -> Any:
        try:
            given = np.asarray(value)
        except ValueError as error:
            raise PrototypeError("it must have rows of one length.") from error
        if given.dtype.kind not in kinds:
            raise PrototypeError(f"it must be an array of {noun}, not of {given.dtype}.")
        lengths = {} if info.context is None else info.context
        check_shape("it", given, [lengths.get(n) if isinstance(n, str) else n for n in shape])
        lengths.update(zip(shape, given.shape, strict=True))
        copy: Any = np.array(given, dtype=dtype, order="C")
        check_finite("it", copy)
        copy.flags.writeable = False
        return copy

    return PlainValidator(validate)


def check_shape(name: str, values: Floats, shape: Sequence[int | None]) -> None:
    """Refuse another shape. None stands for any length."""
    sizes = zip(shape, values.shape, strict=False)
    if values.ndim != len(shape) or any(wanted not in (None, size) for wanted, size in sizes):
        expected = str(tuple(shape)).replace("None", "any")
        raise PrototypeError(f"{name} must have the shape {expected}, not {values.shape}.")


def check_finite(name: str, values: Floats) -> None:
    """Refuse NaN and infinity."""
    if not (finite := np.isfinite(values)).all():
        row = np.unravel_index(finite.argmin(), values.shape)[0]
        raise PrototypeError(f"{name} is not finite in row {row}. Repair or cut that row.")


def check_names(found: Collection[str], expected: Collection[str]) -> None:
    """Refuse a file that has other arrays than those expected."""
    if unknown := [name for name in found if name not in expected]:
        known = ", ".join(expected)
        raise PrototypeError(f"{unknown[0][:60]}: there is no such key here. Use only {known}.")
    if missing := [name for name in expected if name not in found]:
        raise PrototypeError(f"{missing[0]}: it is missing.")


def agree(found: Any, expected: Any) -> bool:
    """Tell whether stored numbers are those that were computed again."""
    found, expected = np.asarray(found), np.asarray(expected)
    comparable = found.dtype.kind in "biuf" and found.shape == expected.shape
    return comparable and np.allclose(found, expected, rtol=0, atol=_ROUNDING)


def matching(pattern: str, meaning: str) -> AfterValidator:
    """Annotate text of some form. Pydantic's own message would show only the pattern."""

    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise PrototypeError(f"it must be {meaning}, not {text[:70]!r}.")
        return text

    return AfterValidator(validate)


def distinct(names: Sequence[str]) -> Sequence[str]:
    """Refuse a name that is given twice."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise PrototypeError(f"{repeated[0]!r} is repeated. Give each name once.")
    return names


def _two_samples(rows: Floats) -> Floats:
    if len(rows) < 2:
        raise PrototypeError(f"it must have two samples or more, not {len(rows)}.")
    return rows


def _forwards(times: Floats) -> Floats:
    if (back := np.flatnonzero(times[1:] < times[:-1])).size:
        raise PrototypeError(f"they run backwards at sample {back[0] + 1}. Repair the clock.")
    return times


def _rigid(matrix: Floats) -> Floats:
    # SciPy's RigidTransform would mend a scaled or skewed matrix without a word.
    rotation = np.clip(matrix[:3, :3], -2, 2)  # Wild values must not overflow below.
    skew = np.abs(rotation.T @ rotation - np.eye(3)).max()
    last_row = np.abs(matrix[3] - (0, 0, 0, 1)).max()
    if max(skew, last_row) > _RIGID_TOLERANCE or np.linalg.det(rotation) < 0:
        raise PrototypeError(
            "it is not a rigid transform. Give a rotation without scale or mirroring, the"
            " position in the last column, and 0 0 0 1 as the last row."
        )
    return matrix


def _unit_quaternions(poses: Floats) -> Floats:
    lengths = np.hypot.reduce(poses[:, 3:], axis=1)
    if (bad := np.flatnonzero(np.abs(lengths - 1) > _QUATERNION_TOLERANCE)).size:
        raise PrototypeError(
            f"it has a quaternion of length {lengths[bad[0]]:.4g} in row {bad[0]}. Each row must"
            " be a position, then a unit quaternion."
        )
    return poses


# Strict numbers refuse True and "3", but also NumPy's scalars.
_NUMPY_SCALAR = BeforeValidator(lambda v: v.item() if isinstance(v, np.generic) else v)
TWO_SAMPLES = AfterValidator(_two_samples)

Whole = Annotated[StrictInt, Field(ge=0), _NUMPY_SCALAR]
Number = Annotated[StrictFloat, Field(gt=-_LARGEST, lt=_LARGEST), _NUMPY_SCALAR]
Tolerance = Annotated[StrictFloat, Field(ge=0, lt=_LARGEST), _NUMPY_SCALAR]
Period = Annotated[StrictFloat, Field(gt=0, lt=_LARGEST), _NUMPY_SCALAR]
Text = Annotated[StrictStr, matching(r"(?s)\s*\S.*", "text that is not empty")]
Sha256 = Annotated[StrictStr, matching("[0-9a-f]{64}", "a SHA-256 of 64 lower-case hex digits")]
# Any iterable but text or a mapping, kept as a tuple.
Items = Annotated[Sequence[T], BeforeValidator(TypeAdapter(tuple).validate_python)]
Names = Annotated[Items[Text], AfterValidator(distinct)]
Clock = Annotated[Floats, array("N"), AfterValidator(_forwards)]
Poses = Annotated[Floats, array("N", 7), AfterValidator(_unit_quaternions)]
Rigid = Annotated[Floats, array(4, 4), AfterValidator(_rigid)]
