"""`fit --from` with a tenth more data, beside a fresh fit of the same logs."""

import tempfile
from pathlib import Path

import truetwin
from benchmarks.common import SHARED, row, run_command
from benchmarks.replay_unit import one_replay

SAGE, TAPE = SHARED / "data/so101_sage", SHARED / "data/so101_tape"


def compare(name, folder, logs, fewer, more, test, tested=None) -> None:
    def fit(out, episodes, *flags):
        arguments = "--episodes", episodes, "--out", folder / out, "--force", "--workers", "1"
        return run_command("fit", logs, *arguments, *flags)[0]

    def error(twin):
        options = truetwin.LogOptions(episodes=tested)
        arm = truetwin.replay(folder / twin, test, options=options).score.arm
        return f"{1000 * arm.mae:.2f} / {1000 * arm.rmse:.2f}"

    fit("earlier", fewer)
    fresh_s, resumed_s = fit("fresh", more), fit("resumed", more, "--from", folder / "earlier")
    episodes = truetwin.read_logs(logs, options=truetwin.LogOptions(episodes=more)).episodes
    row(
        f"{name}: a fresh fit, in replays",
        f"{fresh_s / one_replay(episodes)[0]:.1f} ({fresh_s:.1f} s)",
    )
    row("  --from, against it", f"{resumed_s / fresh_s:.2f}", "<= 0.25", resumed_s <= fresh_s / 4)
    row("  MAE / RMSE of each, mrad", f"{error('fresh')}; {error('resumed')}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare("so101_tape", Path(scratch), TAPE, "0:36", "0:40", TAPE, "40:50")
        compare("SAGE", Path(scratch), SAGE / "train", "0:27", "0:30", SAGE / "test")
