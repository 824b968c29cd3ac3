"""Do real episodes succeed in the scenes that `annotate` makes? Pass a folder to keep the twins.

It also holds scenes from video to their truth, and times the renderer beside MuJoCo's.
"""

import itertools
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

import truetwin
from benchmarks.common import SHARED, cpu_seconds, row, twin_of
from truetwin.core.headless import open_renderer
from truetwin.tasks.reenactment import Reenactment
from truetwin.tasks.task_file import load_task

DATA, MODELS = SHARED / "data", SHARED / "models"
ASIDE_M = 0.04 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


def annotated(folder, name, logs=None, episodes=None, scene=None, **fit):
    twin_of(name, folder, **fit)
    out = folder / f"{name.replace('/', '_')} {episodes or 'all'}.yaml".replace(":", " to ")
    options, twin = truetwin.LogOptions(episodes=episodes), folder / name.replace("/", "_")
    return truetwin.annotate(
        DATA / (logs or name), twin, out, options=options, scene=scene, force=True
    ).out


def successes(task, by_m=(0, 0)):
    """Count the episodes that succeed, with the object moved from where each began."""
    play = Reenactment(task)
    moved = []
    for shown in play.task.used:
        first, *others = shown.moves
        pick = first.pick.model_copy(update={"xy_m": tuple(np.add(first.pick.xy_m, by_m))})
        moved.append(
            shown.model_copy(update={"moves": (first.model_copy(update={"pick": pick}), *others)})
        )
    play.task = play.task.model_copy(update={"demonstrations": tuple(moved)})
    return sum(not play.replay(k).fault for k in range(len(moved))), len(moved)


def real(folder):
    tape = annotated(folder, "so101_tape")
    count, _ = successes(tape)
    row("so101_tape, one scene", f"{count} of 50", "≥ 45", count >= 45)
    counts = [successes(tape, by_m)[0] for by_m in ASIDE_M]
    row("  the object 4 cm aside: +x, -x, +y, -y", str(counts), "≤ 5", max(counts) <= 5)
    scene = annotated(folder, "so101_tape", episodes="0:40")
    count, _ = successes(annotated(folder, "so101_tape", episodes="40:50", scene=scene))
    row("  the last ten, in the scene of the first forty", f"{count} of 10", "≥ 8", count >= 8)
    count, _ = successes(annotated(folder, "droid/train", "droid/train/1.json"))
    row("droid/train/1.json", f"{count} of 1", "1", count == 1)
    row("so101_sandrini", "{} of {}".format(*successes(annotated(folder, "so101_sandrini"))))
    piper = annotated(folder, "piper", robot=MODELS / "piper/piper.xml")
    row("piper", "{} of {}".format(*successes(piper)))


def filmed(folder, robot):
    (folder := folder / Path(robot).stem).mkdir(exist_ok=True)
    file = annotated(folder, "so101_filmed", robot=robot)
    task, truth = load_task(file)[0], json.loads((DATA / "so101_filmed/truth.json").read_text())
    starts_m = (
        [s.moves[0].pick.xy_m for s in task.used],
        [e["start_m"][:2] for e in truth["episodes"]],
    )
    for what, error_m, bar_mm in (
        ("table", abs(task.used[0].table_m - truth["table_height_m"]), 3),
        (
            "size",
            np.abs(np.subtract(task.objects["object"].size_m, truth["object"]["size_m"])).max(),
            5,
        ),
        ("starting places", np.linalg.norm(np.subtract(*starts_m), axis=1).max(), 6),
    ):
        row(
            f"so101_filmed, {Path(robot).stem}: {what}, mm",
            f"{1000 * error_m:.1f}",
            f"≤ {bar_mm}",
            1000 * error_m <= bar_mm,
        )

    play, rng = Reenactment(file), np.random.default_rng(0)
    replay, rates = play.replay(0), {}
    samples = np.arange(len(replay.time_s), dtype=float)
    for name, setup in play.setups(0).items():
        large = replace(setup, pinhole=setup.pinhole.resized((640, 480)))

        def film(frames, large=large):
            for _ in play.studio.film(large, replay.rollout.qpos, replay.arrangement, frames, rng):
                pass

        film(samples[:1])  # Compiling does not count.
        rates[name] = len(samples) / cpu_seconds(lambda film=film: film(samples))
    theirs = mujoco_rate(play, replay)
    for name, rate in rates.items():
        row(
            f"  {name}, frames a CPU-second at 640 x 480",
            f"{rate:.0f} ({rate / theirs:.0f} x MuJoCo)",
            "≥ 50",
            rate >= 50,
        )


def planted(seeds=range(9000, 9012)):
    """Every shape with every target. The cameras are given, so that only the scene is judged."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.demos import TABLE_M
    from support.tables import RING_M, FilmedTable

    kinds = {None: None, "plate": "cylinder", "mat": "box", "bowl": "bowl"}
    cases = itertools.product(("box", "cylinder", "ring"), kinds)
    errors_m, shapes, targets = [], 0, 0
    for seed, (shape, target) in zip(seeds, cases, strict=True):
        table = FilmedTable(seed, shape, target)
        task = table.annotated().task
        table.close()
        thing, found = task.objects["object"], task.receptacles.get("target")
        shapes += thing.shape == shape
        targets += (found and found.shape) == kinds[target]
        size_m = np.array([thing.size_m[k] for k in (0, -2, -1)])
        true_m = (RING_M, RING_M, table.size_m[2]) if shape == "ring" else table.size_m
        starts_m = [
            s.moves[0].pick.xy_m - table.object_pose(k, 0)[:2, 3] for k, s in enumerate(task.used)
        ]
        parts_m = (
            [task.used[0].table_m - TABLE_M],
            size_m - true_m,
            np.linalg.norm(starts_m, axis=1),
        )
        errors_m.append([np.abs(part).max() for part in parts_m])
    row("Planted tables: right shapes; right targets", f"{shapes}; {targets} of {len(errors_m)}")
    for what, own_mm in zip(("table", "size", "start"), 1000 * np.transpose(errors_m), strict=True):
        row(f"  {what}, mm: median; worst", f"{np.median(own_mm):.1f}; {own_mm.max():.1f}")


def mujoco_rate(play, replay):
    """Time MuJoCo's renderer on the same scene, with shadows but without multisampling."""
    spec = play.scene.spec()
    spec.visual.quality.offsamples, spec.visual.quality.shadowsize = 0, 1024
    spec.worldbody.add_light(pos=[0.3, 0.2, 1], dir=[-0.3, -0.2, -1])
    model = spec.compile()
    data = mujoco.MjData(model)
    play.scene.arrange(data, replay.arrangement)
    with open_renderer(model, 480, 640) as renderer:

        def film(states):
            for data.qpos[:] in states:
                mujoco.mj_forward(model, data)
                renderer.update_scene(data)
                renderer.render()

        film(replay.rollout.qpos[:1])
        states = replay.rollout.qpos[::15]
        return len(states) / cpu_seconds(lambda: film(states))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(sys.argv[1] if sys.argv[1:] else scratch)
        for model in ("so101", MODELS / "so101/so101_new_calib.xml"):
            filmed(kept, model)
        real(kept)
        planted()
