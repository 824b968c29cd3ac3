"""A user's features and frames, given simply, as the recorder takes them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truetwin.errors import DatasetError, first_line
from truetwin.logs.formats.lerobot.layout import BOOKKEEPING, FeatureEntry
from truetwin.logs.formats.lerobot.schema import (
    CameraFeature,
    Feature,
    Schema,
    SchemaError,
    check_text,
)
from truetwin.logs.formats.lerobot.video import Video, encode_video

OwnFeatures = Mapping[str, Any] | str | os.PathLike[str]
OwnFrames = Mapping[str, Any] | Sequence[Mapping[str, Any]]

_LARGEST = 1e100  # The statistics square each value, and must stay finite.
_MOST_UNNAMED = 100_000


def schema_of(features: OwnFeatures, fps: int, task: str, robot_type: str | None) -> Schema:
    """Describe a dataset. A path is of a LeRobot dataset, whose features are copied."""
    check_text(task)
    if not isinstance(fps, Real) or not isinstance(robot_type, str | None):
        raise SchemaError(f"fps must be a number and robot_type a text: {fps!r}, {robot_type!r}.")
    if isinstance(features, str | os.PathLike):
        copied = Schema.of_dataset(Path(features), task)
        if copied.fps != fps:
            raise SchemaError(f"{features} has {copied.fps} fps, not {fps}. Record at its rate.")
        return replace(copied, robot_type=robot_type or copied.robot_type)
    if not isinstance(features, Mapping) or not all(isinstance(key, str) for key in features):
        raise SchemaError("features must be a dict by each feature's key, or a dataset's path.")
    made = {
        key: _feature(key, given)
        for key, given in features.items()
        # LeRobot's own dicts list the columns that the writer adds.
        if not (key in BOOKKEEPING and isinstance(given, Mapping))
    }
    vectors = {key: own for key, own in made.items() if isinstance(own, Feature)}
    cameras = {key: own for key, own in made.items() if isinstance(own, CameraFeature)}
    return Schema(fps, robot_type, task, vectors, cameras)


def columns_of(frames: OwnFrames, schema: Schema) -> Mapping[str, Any]:
    """Return all of an episode's values by feature, whether they came so or frame by frame."""
    keys = {*schema.vectors, *schema.cameras}
    if isinstance(frames, Mapping):
        _check_keys(frames, keys, "it")
        return frames
    if not isinstance(frames, Sequence) or not frames:
        raise SchemaError("its frames must be a dict of arrays, or a list of one dict a frame")
    for number, frame in enumerate(frames):
        _check_keys(frame, keys, f"frame {number}")
    return {key: [frame[key] for frame in frames] for key in keys}


def numbers_of(key: str, given: object, dimensions: int) -> NDArray[Any]:
    """Return values as an array. A feature of one value may lack its last axis."""
    try:
        values = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:  # ragged, or a tensor on a GPU
        raise SchemaError(f"{key} is not an array of numbers: {first_line(error)}") from error
    if values.dtype.kind not in "biuf":
        raise SchemaError(f"{key} holds {values.dtype}, not numbers")
    if (np.abs(values[np.isfinite(values)].astype(float)) > _LARGEST).any():
        raise SchemaError(f"{key} has a value beyond {_LARGEST:g}")
    return values[..., None] if values.ndim == dimensions - 1 else values


def video_of(key: str, images: Any, schema: Schema) -> Video:
    """Encode a camera's images."""
    try:
        return encode_video(map(np.asarray, images), schema.cameras[key], schema.fps)
    except (DatasetError, TypeError, ValueError) as error:
        raise SchemaError(f"{key} cannot be encoded: {first_line(error)}") from error


def _feature(key: str, given: Any) -> Feature | CameraFeature:
    match given.tolist() if isinstance(given, np.ndarray) else given:
        case Integral() as width if 0 < int(width) <= _MOST_UNNAMED:
            return Feature(tuple(map(str, range(int(width)))))
        case [Integral() as height, Integral() as width, *colours] if colours in ([], [3]):
            return CameraFeature(int(height), int(width))
        case [*names] if all(isinstance(name, str) for name in names):
            return Feature(tuple(names))
        case {"dtype": "video", "shape": [_, _, 3] as shape}:
            return _feature(key, shape)
        case {"dtype": str(dtype), "shape": [width], **rest}:
            flat = FeatureEntry.model_validate({"names": rest.get("names")}).names
            vector = _feature(key, flat or rest.get("names") or width)
            if isinstance(vector, Feature) and len(vector.names) == width:
                return replace(vector, dtype=dtype)
    raise SchemaError(
        f"The feature {key} is given as {given!r:.80}. Give a vector's names or their number, a"
        " camera's (height, width), or LeRobot's dict of a vector or a video."
    )


def _check_keys(given: object, keys: set[str], what: str) -> None:
    if not isinstance(given, Mapping):
        raise SchemaError(f"{what} is a {type(given).__name__}, not a dict by feature")
    if missing := keys - given.keys():
        raise SchemaError(f"{what} lacks the feature {min(missing)}")
    if unknown := given.keys() - keys:
        raise SchemaError(f"{what} has {min(map(repr, unknown))}, which is not among the features")
