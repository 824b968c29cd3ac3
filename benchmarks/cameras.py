"""Cameras and zeros from video: on rendered footage with a known truth, and on real footage.

python -m benchmarks.cameras [filmed real coverage cost] [--films FOLDER] [--seeds 9000:9020]
"""

import argparse
import itertools
import json
import pickle
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.transform import Rotation

import truetwin
from benchmarks.common import SHARED, in_parallel, row, run_command
from tests.support.films import Planted, Studio, write_films
from truetwin.robots.builtin import builtin
from truetwin.robots.rigid_body import tool_positions

FILMED, LAB = SHARED / "data/so101_filmed", SHARED / "data/droid_lab"
ZED_FOCAL_PX = 131.0
# How far the background shifts from each episode to the next, by the recording's description.
SHIFTS_PX = {
    "exterior_1": [5.4, 11, 15, 5.0, 2.0, 1.1, 0.6, 0.3],
    "exterior_2": [7.3, 2.2, 20, 0.4, 1.8, 2.5, 1.9, 1.9],
}


def tool_px(result, name, robot, readings):
    tool_m = tool_positions(builtin(robot), readings + list(result.zeros_rad.values()))[:, 0]
    return result.rig.latest()[name].pixels(tool_m)


def readings_of(logs, episodes=None):
    recording = truetwin.read_logs(logs, options=truetwin.LogOptions(episodes=episodes))
    return np.vstack([episode.position for episode in recording.episodes])


def filmed():
    truth, result = json.loads((FILMED / "truth.json").read_text()), truetwin.cameras(FILMED)
    zeros, readings = np.array(list(truth["zeros_rad"].values())), readings_of(FILMED)
    front = truth["cameras"]["front"]
    turn = Rotation.from_quat(front["quaternion_wxyz"], scalar_first=True)
    planted = Planted("world", np.array(front["position_m"]), turn, front["fovy_deg"], (640, 480))
    true_px = planted.pixels(tool_positions(builtin("so101"), readings + zeros)[:, 0])
    gap = np.median(np.linalg.norm(tool_px(result, "front", "so101", readings) - true_px, axis=1))
    row("so101_filmed: the tool in the front image", f"{gap:.2f} px", "<= 2", gap <= 2)
    errors = np.degrees(np.abs(list(result.zeros_rad.values()) - zeros))
    for joint, error, bar in zip(result.zeros_rad, errors, (1.5, 0.5, 0.5, 0.5, 1.5), strict=False):
        row(f"  zero of {joint}", f"{error:.2f}°", f"<= {bar}", error <= bar)
    for camera, bar in zip(result.cameras, (8, 5), strict=True):
        mm = 1000 * np.linalg.norm(
            np.subtract(camera.position_m, truth["cameras"][camera.name]["position_m"])
        )
        frames = abs(30 * camera.late_s - truth["video_late_frames"])
        row(f"  {camera.name}: position", f"{mm:.1f} mm", f"<= {bar}", mm <= bar)
        row(f"  {camera.name}: delay", f"{frames:.2f} frames", "<= 0.5", frames <= 0.5)


def focal_errors(result):
    fixed = [camera for camera in result.cameras if camera.name in SHIFTS_PX]
    return [
        abs(camera.focal_px[0] / ZED_FOCAL_PX - 1) if camera.determined else np.nan
        for camera in fixed
        for _ in camera.episodes
    ]


def real():
    lab = truetwin.cameras(LAB)
    worst = np.max(focal_errors(lab))
    row("droid_lab: the worst focal length", f"{worst:.1%}", "<= 4%", worst <= 0.04)
    told = {(f.camera, f.episodes[0]) for f in lab.rig.findings if f.kind in ("bumped", "crept")}
    shifts = [
        (px, (name, k) in told) for name, row_px in SHIFTS_PX.items() for k, px in enumerate(row_px)
    ]
    large, small = [t for px, t in shifts if px > 2], [t for px, t in shifts if px < 0.7]
    row("  bumps over 2 px reported", f"{sum(large)} of {len(large)}", "all", all(large))
    row("  bumps under 0.7 px reported", f"{sum(small)} of {len(small)}", "none", not any(small))
    alone = {
        k: truetwin.cameras(LAB, options=truetwin.LogOptions(episodes=f"{k}:{k + 1}"))
        for k in (3, 4, 6, 7, 8)
    }
    for name, row_px in SHIFTS_PX.items():
        for k in np.flatnonzero(np.array(row_px) < 0.7):
            what, readings = (
                f"  {name}, episodes {k} and {k + 1} alone: the tool",
                readings_of(LAB, f"{k}:{k + 2}"),
            )
            if all(name in alone[j].rig.latest() for j in (k, k + 1)):
                first, second = (tool_px(alone[j], name, "panda", readings) for j in (k, k + 1))
                gap = np.median(np.linalg.norm(first - second, axis=1))
                row(what, f"{gap:.2f} px", "<= 2", gap <= 2)
            else:
                row(what, "not determined", "<= 2", False)
    errors = np.array(focal_errors(truetwin.cameras(SHARED / "data/droid/train")))
    near, far = (errors <= 0.05).sum(), (errors > 0.1).sum()
    row("droid/train: focal lengths within 5%", f"{near} of {len(errors)}", ">= 12", near >= 12)
    row(
        "  not determined; off by over 10%",
        f"{np.isnan(errors).sum()}; {far}",
        "any; none",
        not far,
    )


def standard_errors(folder, seed):
    """Return the errors of one set-up's zeros and positions, with their standard deviations."""
    logs, kept = folder / str(seed), folder / f"{seed}.truth"
    if not kept.exists():
        studio = Studio(seed, SHARED / "models/so101/so101_new_calib.xml")
        write_films(logs, [studio.episode(), studio.episode()])
        kept.write_bytes(pickle.dumps((studio.zeros, studio.cameras)))
    (zeros, cameras), rig = pickle.loads(kept.read_bytes()), truetwin.cameras(logs).rig
    found = [
        (joint, zero.value - true, zero.sd) if zero.determined else (joint, np.nan, np.nan)
        for (joint, zero), true in zip(rig.zeros.items(), zeros[:5], strict=False)
    ]
    for name, planted in cameras.items():
        camera = rig.latest().get(name)
        errors = camera.position_m - planted.position_m if camera else [np.nan] * 3
        found += zip(itertools.repeat(name), errors, camera.position_sd_m if camera else errors)
    return found, len(rig.findings)


def coverage(folder, seeds):
    results = in_parallel(partial(standard_errors, folder), seeds)
    names, errors, sds = map(
        np.array, zip(*(line for lines, _ in results for line in lines), strict=True)
    )
    known, is_camera = np.isfinite(errors), np.isin(names, ["front", "wrist"])
    inside = np.abs(errors) <= 1.96 * sds
    for name in dict.fromkeys(names):
        among, (factor, unit) = (
            names == name,
            (1000, " mm") if name in ("front", "wrist") else (np.degrees(1), "°"),
        )
        size = factor * np.abs(errors[among & known])
        sizes = f"{np.median(size):.2f}, {size.max():.2f}{unit}"
        row(
            f"  {name}: median and worst error",
            sizes,
            f"{known[among].mean():.0%} found, {inside[among & known].mean():.0%} in",
        )
    for what, among in (("zeros", ~is_camera), ("positions", is_camera)):
        share = inside[among & known].mean()
        label = f"95% intervals of {(among & known).sum()} {what}, {len(seeds)} set-ups"
        row(label, f"{share:.1%}", "88 to 99%", 0.88 <= share <= 0.99)
    row("  findings, of which none was planted", str(sum(count for _, count in results)))


def cost(folder):
    longer = Path(
        shutil.copytree(
            FILMED, folder / "longer", copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    )
    for path in (longer, *longer.rglob("*")):
        path.chmod(0o755)
    for number in range(5, 50):
        for file in list(longer.rglob(f"episode_{number % 5:06d}.*")):
            copy = Path(shutil.copy(file, file.with_stem(f"episode_{number:06d}")))
            if copy.suffix == ".parquet":
                table = pq.read_table(copy)
                place = table.schema.get_field_index("episode_index")
                pq.write_table(
                    table.set_column(place, "episode_index", pa.array([number] * len(table))), copy
                )
    info = json.loads((longer / "meta/info.json").read_text())
    (longer / "meta/info.json").write_text(
        json.dumps(info | {"total_episodes": 50, "total_frames": 10 * info["total_frames"]})
    )
    (longer / "meta/episodes.jsonl").unlink()
    cpu, _, memory = run_command("cameras", FILMED, "--out", folder / "out", "--force")
    row(
        "so101_filmed: cost",
        f"{cpu:.0f} CPU-s, {memory:.0f} MB",
        "<= 60, 2000",
        cpu <= 60 and memory <= 2000,
    )
    more_cpu, _, more = run_command("cameras", longer, "--out", folder / "out", "--force")
    ratios = more_cpu / cpu, more / memory
    row(
        "  ten times the video",
        "{:.2f} x CPU, {:.2f} x memory".format(*ratios),
        "<= 3, the same",
        ratios[0] <= 3 and ratios[1] < 1.1,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["filmed", "real", "cost", "coverage"])
    parser.add_argument(
        "--films", type=Path, help="Keeps the set-ups, which take a minute each to render."
    )
    parser.add_argument("--seeds", default="9000:9020")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seeds = range(*map(int, given.seeds.split(":")))
        parts = {
            "filmed": filmed,
            "real": real,
            "cost": partial(cost, Path(scratch)),
            "coverage": partial(coverage, given.films or Path(scratch), seeds),
        }
        for part in given.parts:
            parts[part]()


if __name__ == "__main__":
    main()
