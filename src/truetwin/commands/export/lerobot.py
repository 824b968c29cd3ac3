"""A task as a folder that LeRobot's commands take for an environment, or for a robot."""

import json
import shutil
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from string import Template

from truetwin.errors import TaskError
from truetwin.tasks.environment.opening import OpenedTask
from truetwin.tasks.generation.workcell import Workcell
from truetwin.tasks.packing import pack

_UNITS = {"normalized": "-100 to 100", "deg": "degrees", "rad": "radians"}


def write_environment(
    opened: OpenedTask, cameras: Sequence[str], mechanisms: Sequence[Path], folder: Path
) -> list[str]:
    """Fill an empty folder, and return what its user should know."""
    sizes = dict(opened.sizes(cameras or None) or opened.task_cameras)
    if not sizes:
        raise TaskError("LeRobot's commands need an image. Add a camera to the task.")
    cell = Workcell(opened.filmed(sizes))
    for which in range(len(opened.brief.task.used)):
        cell.script_of(which)  # A fault in the task shows now, and not in somebody's evaluation.
    pack(opened.brief, opened.terms, folder)
    kept = [f"mechanisms/{k}/{file.name}" for k, file in enumerate(mechanisms)]
    for file, name in zip(mechanisms, kept, strict=True):
        (folder / name).parent.mkdir(parents=True)
        shutil.copyfile(file, folder / name)

    channels = opened.brief.recording.channels
    units = dict.fromkeys(_UNITS.get(channel.unit, channel.unit) for channel in channels)
    seen = ", ".join(f"{name} ({width}x{height})" for name, (width, height) in sizes.items())
    notes = [f"It runs at {opened.brief.task.fps} fps, in {' and '.join(units)}, and films {seen}."]
    if any(channel.unit == "normalized" for channel in channels):
        notes.append("LeRobot's leaders send degrees by default. Pass --teleop.use_degrees=false.")
    if not all(name.endswith(".pos") for name in opened.terms.action):
        notes.append(
            "Its joints have the dataset's names. A leader's end in .pos: for one, pass"
            " --robot.env.make_env_kwargs='{\"follower_names\": true}'."
        )
    held = "the joint motion of your demonstrations"
    held += ", and pictures of your table and room" if opened.brief.looks else ""
    notes.append(f"The folder holds {held}. Mind that before you share it.")
    values = {"cameras": json.dumps(sizes), "mechanisms": json.dumps(kept)}
    for name in ("env.py", "README.md"):
        template = Template(resources.files(__package__).joinpath(f"{name}.txt").read_text("utf-8"))
        text = template.substitute(values, notes="\n".join(f"- {note}" for note in notes[:-1]))
        (folder / name).write_text(text, encoding="utf-8")
    return notes
