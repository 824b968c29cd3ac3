"""The peer for `forecast`: the contest editorial's recipe, written anew from its description.

One gradient-boosted model a joint learns real minus simulated on the hidden rows of training
trajectories. It runs as `python -m benchmarks.editorial TRAIN OUT TABLES...`, with pandas.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

KEYS = ["index", "task_index", "frame_index", "timestamp"]
SETTINGS = {
    "learning_rate": 0.07,
    "max_iter": 140,
    "max_leaf_nodes": 19,
    "min_samples_leaf": 35,
    "l2_regularization": 3.0,
    "early_stopping": True,
    "n_iter_no_change": 15,
}


def tasks(path):
    """Yield each task's rows, times, simulated states and visible real ones."""
    for _, rows in pd.read_csv(path, keep_default_na=False).groupby("task_index"):
        rows = rows.sort_values("frame_index")
        simulated, real = (
            np.array([json.loads(cell) for cell in rows[column] if cell])
            for column in ("simulation_positions", "observation_state")
        )
        yield rows, rows["timestamp"].to_numpy(), simulated, real


def table(time, simulated, seen) -> np.ndarray:
    cut, steps = len(seen), np.gradient(time)[:, None]
    velocity, gap = np.gradient(simulated, axis=0) / steps, seen - simulated[:cut]
    shown_s, whole_s = time[cut - 1] - time[0], time[-1] - time[0]
    trend = np.polyfit((time[:cut] - time[0]) / shown_s, gap, 1)[0]
    summary = np.r_[gap[0], gap[-1], gap.mean(axis=0), gap.std(axis=0), trend]
    summary = np.r_[summary, cut / len(time), time[0], time[cut - 1], shown_s]
    clocks = (time[:, None] - time[[0, cut - 1]]) / whole_s
    motion = (
        simulated,
        velocity,
        np.gradient(velocity, axis=0) / steps,
        simulated - simulated[cut - 1],
    )
    return np.hstack([*motion, clocks, np.tile(summary, (len(time), 1))], dtype=np.float32)[cut:]


def main(train, out, *evaluate) -> None:
    rng, features, targets = np.random.default_rng(0), [], []
    for _, time, simulated, real in tasks(train):
        cut = round(len(time) * rng.uniform(0.27, 0.33))
        features.append(table(time, simulated, real[:cut]))
        targets.append((real - simulated)[cut:])
    features = np.vstack(features)
    models = [
        HistGradientBoostingRegressor(random_state=k, **SETTINGS).fit(features, target)
        for k, target in enumerate(np.vstack(targets).T)
    ]
    Path(out).mkdir(exist_ok=True)
    for path in evaluate:
        parts = []
        for rows, time, simulated, real in tasks(path):
            own = table(time, simulated, real)
            states = simulated[len(real) :] + np.column_stack([m.predict(own) for m in models])
            cells = [json.dumps(state) for state in states.round(8).tolist()]
            parts.append(rows[KEYS][len(real) :].assign(observation_state=cells))
        pd.concat(parts).to_csv(Path(out) / f"submission_{Path(path).stem}.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
