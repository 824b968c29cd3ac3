"""Synthetic attempts, each a function of its number, and a run that records them."""

import functools
import sys
from pathlib import Path

import numpy as np

from truetwin import prototypes
from truetwin.logs.formats.lerobot.schema import CameraFeature, Feature, Schema
from truetwin.logs.formats.lerobot.video import encode_video
from truetwin.tasks.recorder.attempt import REQUIRED_CHECKS, Attempt, Call, PlanTrace
from truetwin.tasks.recorder.recorder import Recorder

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
NAMES = tuple(f"{joint}.pos" for joint in JOINTS)
VECTORS = {"action": Feature(NAMES), "observation.state": Feature(NAMES)}
FRONT = "observation.images.front"
PLAIN = Schema(30, "so101_follower", "Move the cube", VECTORS)
FILMED = Schema(30, "so101_follower", "Move the cube", VECTORS, {FRONT: CameraFeature(64, 96)})
IDENTITY = {"task": "a1", "twin": "b2", "seed": "0"}
EXTRAS = {"report.html": b"<p>Done</p>\n"}
BUNDLE = "sources/0-pick_up"
SOURCE_EVENTS = (0, 2, 3, 5)


def attach(folder):
    (folder / "task.yaml").write_bytes(b"task: move the cube\n")
    source = prototypes.Real2SimTrajectory(
        source_id="synthetic",
        source_revision="1",
        unit_id="pick-0",
        skill_id="pick_up",
        origin="synthetic_reference",
        joint_names=("slide",),
        joint_units=("m",),
        qpos=np.array([[4], [2], [1], [1], [2], [4]]) / 32,
        timestamps=np.arange(6) / 8,
        time_unit="s",
        object_pose=np.eye(4),
        phases=(
            prototypes.PhaseAnnotation("approach", 0, 2, "free", "object"),
            prototypes.PhaseAnnotation("close", 2, 3, "contact", "object"),
            prototypes.PhaseAnnotation("lift", 3, 6, "hold", "gravity"),
        ),
    )
    joints = [prototypes.JointSpec("slide", "prismatic")]
    prototypes.prepare_prototype(source, joints=joints, control_dt=1 / 8, directory=folder / BUNDLE)


def image(camera, number, frame):
    """Red tells the attempt and green the frame; blue marks the top left corner."""
    pixels = np.empty((camera.height, camera.width, 3), np.uint8)
    pixels[:] = 40 + 37 * number % 180, 40 + 23 * frame % 180, 40
    pixels[: camera.height // 2, : camera.width // 4, 2] = 200
    return pixels


def trace(frames):
    """A hold, then a plan stretched unevenly over its source, with its last sample sent twice."""
    samples = frames - 2
    plan_events = np.array([0, samples // 3, samples // 2, samples - 1])
    position = np.interp(np.arange(samples), plan_events, SOURCE_EVENTS)
    left, right = np.floor(position).astype(int), np.ceil(position).astype(int)
    call = Call(BUNDLE, left, right, position - left, np.array(SOURCE_EVENTS), plan_events)
    steps = np.array([-1, *range(samples), samples - 1])
    return PlanTrace(np.minimum(steps, 0), steps, (call,))


def vectors(schema, number, frames):
    phase = np.arange(frames + 1)[:, None] / 16 + number
    # Triangle waves are exact in binary, so a stored fixture is the same on every machine.
    return {
        key: 40 * abs((phase - k / 16 + np.arange(len(feature.names)) / 4) % 2 - 1) + number % 7
        for k, (key, feature) in enumerate(schema.vectors.items())
    }


def attempt(number, schema=PLAIN, frames=10):
    """Of every four attempts, the second fails or is out of reach. Lengths differ."""
    checks = dict.fromkeys(REQUIRED_CHECKS, True)
    record = {"layout": {"x": number / 8}, "twin": {"friction": 0.5 + number}}
    if number % 8 == 1:
        return Attempt(number, "failed", "slip", checks | {"task": False}, record)
    if number % 8 == 5:
        return Attempt(number, "unreachable", "out_of_reach", {}, record)
    frames += number % 3
    values = vectors(schema, number, frames)
    return Attempt(
        number,
        "accepted",
        None,
        checks,
        record,
        frames={key: rows[:-1] for key, rows in values.items()},
        terminal={key: rows[-1] for key, rows in values.items() if key != "action"},
        trace=trace(frames),
        videos={
            key: _video(c.height, c.width, c.codec, c.pixel_format, schema.fps, number, frames)
            for key, c in schema.cameras.items()
        },
    )


@functools.lru_cache(64)
def _video(height, width, codec, pixel_format, fps, number, frames):
    camera = CameraFeature(height, width, codec, pixel_format)
    return encode_video((image(camera, number, k) for k in range(frames)), camera, fps)


def accepted_numbers(count):
    """The attempts that become the first episodes."""
    return [number for number in range(2 * count) if number % 4 != 1][:count]


def opened(folder, schema=PLAIN, identity=IDENTITY, force=False):
    return Recorder.open(folder, schema, identity, attach, force)


def record(folder, count, schema=PLAIN, frames=10, on_commit=lambda number: None, **options):
    """Record until there are `count` episodes, and return the numbers of the attempts made."""
    made = []
    with opened(folder, schema, **options) as recorder:
        while recorder.accepted < count:
            made.append(recorder.attempted)
            recorder.commit(attempt(made[-1], schema, frames))
            on_commit(made[-1])
        recorder.finish(EXTRAS)
    return made


def contents(folder):
    """Every file's bytes, by its name."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.name != "lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


if __name__ == "__main__":
    record(Path(sys.argv[1]), int(sys.argv[2]), on_commit=lambda number: print(number, flush=True))
