"""`annotate`: from demonstrations to a task that a person can check and edit."""

import math
import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from truetwin.commands.annotate.report import describe_scene, render_annotation
from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.errors import OutputError, TaskError
from truetwin.logs.formats.lerobot import hub
from truetwin.logs.reading import LogOptions, Paths
from truetwin.tasks.annotation.given import GivenScene
from truetwin.tasks.annotation.scene import Annotation, Annotator
from truetwin.tasks.annotation.tracked import read_tracks
from truetwin.tasks.briefing import gripper_of, open_task, place_of, read_demonstrations, texts_of
from truetwin.tasks.scene.scenery import read_sceneries
from truetwin.tasks.task import SourceLogs, TaskSpec
from truetwin.tasks.task_file import dump_task
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin
from truetwin.vision.pictures.looks import looks_bytes

_INFERRED = (
    *("fps", "zeros_rad", "gripper_turn_deg", "width_m", "wall_m", "frames", "held_width_m"),
    *(
        "xy_m",
        "yaw_deg",
        "onto",
        "skill",
        "skipped",
        "travel",
        "axis",
        "pivot_m",
        "offset_m",
        "fingertip_height_m",
    ),
    *("support_height_m", "table_height_m", "speed_limits", "acceleration_limits"),
)
_ASSUMED = (
    *("shape", "length_m", "height_m", "color", "friction", "density_kg_m3", "least_mass_kg"),
    *("position_m", "look_at_m", "fov_deg", "range", "resistance_n"),
)
_SIZES = ("shape", "width_m", "length_m", "height_m")
_LENS = ("position_m", "look_at_m", "up", "fov_deg", "pixel_aspect", "distortion", "late_s")


@dataclass(frozen=True, eq=False)
class AnnotateResult:
    """What was proposed. `out` is the task file, and `plot` the page that shows it."""

    _task: TaskSpec = field(repr=False)
    out: Path
    plot: Path
    succeeded: list[str]  # the sound episodes whose recorded commands succeed in the scene
    from_video: list[str]  # "table", and the things whose shape and size the frames gave
    description: list[str] = field(repr=False)  # of the scene, in sentences

    @property
    def sound(self) -> list[str]:
        """The episodes that will be expanded."""
        return [shown.episode for shown in self._task.used]

    @property
    def flagged(self) -> dict[str, tuple[str, ...]]:
        """The others, and why."""
        return {shown.episode: shown.flags for shown in self._task.demonstrations if not shown.use}

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        content = self._task.model_dump(mode="json", exclude_none=True)
        return {
            "out": str(self.out),
            "plot": str(self.plot),
            "episodes": len(self._task.demonstrations),
            "sound": len(self.sound),
            "flagged": {name: list(flags) for name, flags in self.flagged.items()},
            "succeeded": len(self.succeeded),
            "from_video": self.from_video,
            "zeros_rad": self._task.zeros_rad,
            "objects": content["objects"],
            "receptacles": content.get("receptacles", {}),
            "demonstrations": content["demonstrations"],
        }


def annotate(
    logs: Paths,
    twin: Twin | str | os.PathLike[str],
    out: str | os.PathLike[str] = "task.yaml",
    *,
    table_height: float | None = None,
    instruction: str | None = None,
    scene: str | os.PathLike[str] | None = None,
    video: bool = True,
    options: LogOptions | None = None,
    mechanisms: MechanismFiles = (),
    force: bool = False,
    progress: Progress = silent,
) -> AnnotateResult:
    """Find the skills in demonstrations and the scene around them, and write a task.

    `table_height` is a measured height of the table in the model's frame, in metres. `scene` is
    another task, whose table, things and zeros are kept, so that only the poses are found.
    `instruction` replaces the episodes' own texts, whose words help to tell skills apart.
    """
    if scene is not None and table_height is not None:
        raise TaskError("--scene gives the table, so leave out --table-height.")
    if table_height is not None and not abs(table_height) <= 2:
        raise TaskError(f"--table-height is in metres, within ±2, not {table_height}.")
    if instruction is not None and not 0 < len(instruction.strip()) <= 2000:
        raise TaskError("--instruction must have from 1 to 2,000 characters.")
    file = Path(out)
    if file.is_dir() or file.suffix.lower() not in (".yaml", ".yml"):
        raise OutputError(f"--out must be a file that ends in .yaml, not {file}.")
    plot = file.with_suffix(".html")
    task_output = storage.Output(file, "task", force)
    plot_output = storage.Output(plot, "task plot", force)
    looks_file = file.with_suffix(".looks.zip")
    looks_output = storage.Output(looks_file, "looks", force)

    opened, options = as_twin(twin, mechanisms), options or LogOptions()
    given, origins = (None, {}) if scene is None else _given(Path(scene), opened, file)
    paths = [logs] if isinstance(logs, str | os.PathLike) else logs
    recording, supplied = read_demonstrations(paths, opened, options)
    flags = {key: value for key, value in asdict(options).items() if value not in (None, (), [])}
    if options.calibration:
        flags["calibration"] = [_from(file, path) for path in options.calibration]
    source = SourceLogs(paths=tuple(_from(file, path) for path in paths), options=flags)
    tracks = read_tracks(place_of(os.fspath(paths[0]))) if len(paths) == 1 else {}
    texts = [instruction or own for own in texts_of(paths, recording.episodes)]
    annotator = Annotator(opened, recording.episodes, texts, table_height, given, tracks, supplied)
    found = annotator.annotate(source, video, progress)
    files = {
        "twin": None if isinstance(twin, Twin) else _from(file, twin),
        "looks": found.looks and looks_file.name,
    }
    task = found.task.model_copy(update=files)
    origins = _origins(found, table_height is not None) | origins
    description = describe_scene(found, origins)
    with ExitStack() as drafts:  # The task comes last, once all that it names is there.
        drafts.enter_context(task_output.publish()).write_bytes(dump_task(task, origins).encode())
        page = render_annotation(found, description)
        drafts.enter_context(plot_output.publish()).write_text(page, encoding="utf-8")
        if found.looks:
            drafts.enter_context(looks_output.publish()).write_bytes(looks_bytes(found.looks))
    succeeded = [replay.episode for replay in found.replays if not replay.fault]
    return AnnotateResult(task, file, plot, succeeded, sorted(found.filmed), description)


def _given(scene: Path, twin: Twin, out: Path) -> tuple[GivenScene, dict[str, str]]:
    """Return another task's scene with its paths from `out`, and the origins of its things."""
    task, origins, twin = open_task(scene, twin, ())
    try:
        gripper_of(task, twin)
        if not task.used:
            raise TaskError("No demonstration has use: true, so it has no scene.")
        models = read_sceneries(task, scene.parent)
    except TaskError as error:
        raise TaskError(f"{scene}: {error}") from error
    moved, content = {name: _from(out, scene.parent / name) for name in models}, task.model_dump()
    kept: dict[str, str] = {}
    for key in ("objects", "receptacles", "obstacles"):
        for name, thing in content.get(key, {}).items():
            thing["file"] = moved.get(thing["file"])
            # What the user wrote there is bare, and stays so.
            kept |= {(place := f"{key}.{name}.{own}"): origins.get(place, "") for own in thing}
    sceneries = {moved[name]: model for name, model in models.items()}
    return GivenScene(TaskSpec.model_validate(content), sceneries), kept


def _origins(found: Annotation, is_measured: bool) -> dict[str, str]:
    origins = dict.fromkeys(_INFERRED, "inferred") | dict.fromkeys(_ASSUMED, "assumed")
    task, inferred = found.task, []
    for key, things in (("objects", task.objects), ("receptacles", task.receptacles)):
        for name, thing in things.items():
            own = ["color"] * (name in found.coloured)
            if name in found.filmed:
                own += _SIZES
            elif key == "receptacles":
                own.append("height_m")
                origins[f"{key}.{name}.width_m"] = "assumed"
            elif guess := found.guessed.get(name):
                if not found.tracked and not any(
                    m.held_width_m for s in task.used for m in s.moves if m.object == name
                ):
                    origins[f"{key}.{name}.width_m"] = "assumed"  # It was only touched.
                    origins |= {f"{key}.{name}.joint.{k}": "assumed" for k in ("axis", "pivot_m")}
                own += [size for size in _SIZES if getattr(thing, size) != getattr(guess, size)]
            inferred += [f"{key}.{name}.{value}" for value in own]
    for name in found.looks.cameras if found.looks else ():
        inferred += [f"cameras.{name}.{value}" for value in _LENS]
    origins |= dict.fromkeys(inferred, "inferred")
    if is_measured:
        origins["table_height_m"] = "measured"
        for k, shown in enumerate(task.demonstrations):
            for s, spot in enumerate(shown.spots):
                if spot.support_height_m == shown.table_height_m:
                    end = ("pick", "place")[s % 2]
                    origins[f"demonstrations.{k}.moves.{s // 2}.{end}.support_height_m"] = (
                        "measured"
                    )
    return origins


def _from(task: Path, path: str | os.PathLike[str]) -> str:
    """Write a path from the task's folder, so that they can be moved together."""
    if hub.is_address(os.fspath(path)):
        return os.fspath(path)
    full, folder = Path(path).resolve(), task.resolve().parent
    ups = next(
        (k for k, up in enumerate([folder, *folder.parents]) if full.is_relative_to(up)), math.inf
    )
    shares_a_folder = ups < len(folder.parents) and ups <= 3
    return Path(os.path.relpath(full, folder) if shares_a_folder else full).as_posix()
