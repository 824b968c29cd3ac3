"""Other splits of SAGE's training motions: from slow to fast, and three folds for the bands."""

import numpy as np

from benchmarks.common import row
from benchmarks.sage import TRAIN, errors_and_widths, report_bands, report_error
from truetwin.logs.reading import open_logs
from truetwin.twin.envelope import command_velocity
from truetwin.twin.fitting.fit import calibrate
from truetwin.twin.scores import score

FOLDS = 3


def fitted(logs, episodes):
    return calibrate(logs.robot, logs.recording.with_episodes(episodes)).twin


def slow_to_fast(logs) -> None:
    """The halves go by the RMS speed of the arm joints' commands."""
    episodes = logs.recording.episodes
    order = np.argsort([np.mean(command_velocity(own)[:, :5] ** 2) for own in episodes])
    slow, fast = ([episodes[k] for k in sorted(half)] for half in np.array_split(order, 2))
    twin = fitted(logs, slow)
    report_error("The faster half", twin, fast, twin.predict(fast))
    free = [own for own in fast if own.name != "single_joint_wrist_roll"]
    rmse = 1000 * score(twin.robot, free, twin.predict(free)).arm.rmse
    row("  without the one motion that meets a stop: RMSE", f"{rmse:.2f}")


def bands(logs) -> None:
    episodes, results = logs.recording.episodes, []
    for fold in range(FOLDS):
        twin = fitted(logs, [own for k, own in enumerate(episodes) if k % FOLDS != fold])
        results.append(errors_and_widths(twin, episodes[fold::FOLDS]))
    report_bands(*map(np.vstack, zip(*results, strict=True)))


if __name__ == "__main__":
    logs = open_logs(TRAIN)
    slow_to_fast(logs)
    bands(logs)
