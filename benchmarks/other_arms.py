"""Accuracy on other people's real arms, with no flag but the split."""

import itertools

import numpy as np

import truetwin
from benchmarks.common import SHARED, row
from truetwin.logs.reading import open_logs
from truetwin.twin.fitting.fit import calibrate

DATA = SHARED / "data"


def arm_rmse(recording, episodes, predictions) -> float:
    """Return the RMSE over all joints but the last, in the log's own units."""
    measured = np.vstack([episode.position for episode in episodes])
    errors = recording.in_log_units(np.vstack(predictions)) - recording.in_log_units(measured)
    return float(np.sqrt(np.mean(errors[:, :-1] ** 2)))


def split(name, train, test, factor, bar, episodes=(None, None)) -> None:
    twin = truetwin.fit(train, video=False, options=truetwin.LogOptions(episodes=episodes[0])).twin
    result = truetwin.replay(twin, test, options=truetwin.LogOptions(episodes=episodes[1]))
    recording = result.recording
    commands = [episode.command_at(episode.time_s) for episode in recording.episodes]
    ours, theirs = (
        factor * arm_rmse(recording, recording.episodes, p) for p in (result.predictions, commands)
    )
    row(name, f"{ours:.3g} (command {theirs:.3g})", f"<= {bar}", ours <= bar)


def contiguous_folds() -> None:
    logs = open_logs(DATA / "rebot_b601")
    (whole,) = logs.recording.episodes
    edges = np.linspace(0, len(whole.time_s), 6).round().astype(int)
    folds, predictions = [], []
    for first, stop in itertools.pairwise(edges):
        rest = [whole.frames(slice(a, b)) for a, b in ((0, first), (stop, edges[-1])) if b > a]
        twin = calibrate(logs.robot, logs.recording.with_episodes(rest)).twin
        folds.append(whole.frames(slice(first, stop)))
        predictions += twin.predict(folds[-1:])
    ours = arm_rmse(logs.recording, folds, predictions)
    theirs = arm_rmse(logs.recording, folds, [fold.command_at(fold.time_s) for fold in folds])
    row(
        "rebot_b601, model-free, five folds: arm RMSE, degrees",
        f"{ours:.3f} (command {theirs:.3g})",
        "<= 0.30",
        ours <= 0.3,
    )


def main() -> None:
    contiguous_folds()
    tape = DATA / "so101_tape"
    split("so101_tape, 0:40 and 40:50: arm RMSE, own units", tape, tape, 1, 0.62, ("0:40", "40:50"))
    split(
        "droid, train and test: arm RMSE, mrad", DATA / "droid/train", DATA / "droid/test", 1000, 8
    )


if __name__ == "__main__":
    main()
