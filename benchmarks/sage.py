"""Accuracy and cost on SAGE's real SO-101: fit on `train`, report on `test`."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

import truetwin
from benchmarks.common import SHARED, row, run_command
from benchmarks.replay_unit import makers_model, one_replay
from truetwin.commands.reports.findings import findings
from truetwin.twin.engines.plain import replay_plain
from truetwin.twin.mechanisms import PLAIN_SERVO
from truetwin.twin.scores import score

TRAIN, TEST = (SHARED / "data/so101_sage" / split for split in ("train", "test"))


def report_error(name, twin, episodes, predictions, bars=None) -> None:
    error = score(twin.robot, episodes, predictions).arm
    mae, rmse = 1000 * error.mae, 1000 * error.rmse
    bar = "" if bars is None else "<= " + " / ".join(map(str, bars))
    met = bars and all(x <= bar for x, bar in zip((mae, rmse), bars, strict=False))
    row(f"{name}: MAE / RMSE, mrad", f"{mae:.2f} / {rmse:.2f}", bar, met)


def fit_and_report(folder: Path, search: bool, train, test) -> truetwin.Twin:
    before, _ = one_replay(train)
    flag = "--search" if search else "--no-search"
    cpu_s, wall_s, peak_mb = run_command(
        "fit", TRAIN, "--out", folder, "--force", flag, "--workers", "1"
    )
    replay_s = (before + one_replay(train)[0]) / 2
    bar = 20
    print(f"\nfit {flag}: {cpu_s:.0f} CPU-s, {wall_s:.0f} s; one replay is {replay_s:.2f} CPU-s")
    row("CPU, in replays", f"{cpu_s / replay_s:.1f}", f"<= {bar}", cpu_s <= bar * replay_s)
    row("Peak memory, MB", f"{peak_mb:.0f}", "<= 1000", peak_mb <= 1000)

    twin = truetwin.load_twin(folder)
    predictions = twin.predict(test)
    report_error("Twin", twin, test, predictions, (4.4, 10.5) if search else (6.3, 15))
    errors = score(twin.robot, test, predictions)
    jaw = 1000 * errors.joints["gripper"].rmse
    row("Jaw RMSE, mrad", f"{jaw:.1f}", *(("<= 10", jaw <= 10) if search else ()))
    row("Gripper position MAE, mm", f"{1000 * errors.tool.mae:.1f}")
    print(
        "  MAE / RMSE by joint:",
        *(f"{1e3 * e.mae:.1f}/{1e3 * e.rmse:.1f}" for e in errors.joints.values()),
    )

    truetwin.export(twin, folder / "twin.xml", force=True)
    model = mujoco.MjModel.from_xml_path(str(folder / "twin.xml"))
    report_error(
        "Exported MJCF",
        twin,
        test,
        [replay_plain(model, twin.joint_names, e) for e in test],
        (5.7,),
    )
    in_mujoco = twin.predict(test, engine="mujoco")
    gap = 1000 * np.abs(np.vstack(in_mujoco) - np.vstack(predictions)).mean()
    row("The twin in MuJoCo against the kernel: MAE, mrad", f"{gap:.3f}", "<= 1.5", gap <= 1.5)
    return twin


def errors_and_widths(twin, episodes):
    errors = np.vstack(twin.predict(episodes)) - np.vstack([own.position for own in episodes])
    return errors, np.vstack(twin.bands(episodes))


def report_bands(errors, widths) -> None:
    by_joint = (np.abs(errors) <= widths).mean(axis=0)
    row(
        "90% bands: frames covered",
        f"{by_joint.mean():.1%}",
        "87 to 93%",
        0.87 <= by_joint.mean() <= 0.93,
    )
    row("  on the worst joint", f"{by_joint.min():.1%}", ">= 80%", by_joint.min() >= 0.8)

    def interval_score(low, high):
        return np.mean(
            high - low + 20 * np.maximum(low - errors, 0) + 20 * np.maximum(errors - high, 0)
        )

    # The rival is chosen with hindsight, on the test errors themselves, and need not be symmetric.
    gain = 1 - interval_score(-widths, widths) / interval_score(
        *np.quantile(errors, [0.05, 0.95], axis=0)
    )
    row(
        "  interval score against the best constant band",
        f"{gain:.0%} better",
        ">= 20%",
        gain >= 0.2,
    )


def report_ablation(twin, test) -> None:
    print("\nWithout each mechanism and with no refit, on test: arm MAE / RMSE, jaw RMSE, mrad")
    for name in dict.fromkeys(
        e.name for e in twin.effects if e.name not in PLAIN_SERVO and not e.assumed
    ):
        kept = tuple(e for e in twin.effects if e.name != name or e.assumed)
        errors = score(twin.robot, test, replace(twin, effects=kept).predict(test))
        gains = [
            f"{e.joint or 'arm'} {e.held_out_gain or 0:.0%}"
            for e in twin.effects
            if e.name == name and not e.assumed
        ]
        arm, jaw = errors.arm, errors.joints["gripper"]
        sizes = f"{1e3 * arm.mae:6.1f} /{1e3 * arm.rmse:5.1f}{1e3 * jaw.rmse:7.1f}"
        print(f"  {name:<20}{sizes}   {', '.join(gains)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to keep the twins in")
    parser.add_argument("--only", choices=["search", "fixed"])
    arguments = parser.parse_args()
    train, test = (truetwin.read_logs(path).episodes for path in (TRAIN, TEST))
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        run_command("fit", TRAIN / "wave_motion", "--out", Path(scratch) / "warm-up", "--no-search")
        if arguments.only != "search":
            twin = fit_and_report(folder / "fixed", False, train, test)
        if arguments.only != "fixed":
            twin = fit_and_report(folder / "search", True, train, test)
            report_bands(*errors_and_widths(twin, test))
            print(
                "\nFindings:",
                *(f"{f.effect.held_out_gain or 0:4.0%} {f.words}" for f in findings(twin)),
                sep="\n  ",
            )
            report_ablation(twin, test)
    print()
    stock = [replay_plain(makers_model(), twin.joint_names, episode) for episode in test]
    report_error("The maker's model", twin, test, stock)
    row("  its gripper position MAE, mm", f"{1000 * score(twin.robot, test, stock).tool.mae:.1f}")


if __name__ == "__main__":
    main()
