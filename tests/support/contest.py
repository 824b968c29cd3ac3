"""Trajectories with a known truth, and the contest's tables of them."""

import csv
import json

import numpy as np

from truetwin import Trajectory

HEADER = ["index", "task_index", "frame_index", "timestamp"]


def trajectories(count, seed=0, rows=250, joints=3, offset=0.0, drift=0.0, lead=0.0):
    """Real joints follow waves with a lag and some play. `drift` is the spread a second."""
    rng, made = np.random.default_rng(seed), []
    for number in range(count):
        time = np.cumsum(rng.uniform(0.017, 0.023, rows))
        pace, phase = rng.uniform(0.8, 3.5, (2, joints)), rng.uniform(0, 6.3, (2, joints))
        simulated, ahead = (
            0.3 * np.sin(t[:, None, None] * pace + phase).sum(axis=1) for t in (time, time + lead)
        )
        real = ahead.copy()
        for row in range(1, rows):
            gap = ahead[row] - real[row - 1]
            pull = 1 - np.exp((time[row - 1] - time[row]) / 0.07)
            real[row] = real[row - 1] + pull * (gap - np.clip(gap, -0.015, 0.015))
        real += rng.normal(0, offset, joints) + np.outer(time, rng.normal(0, drift, joints))
        made.append(
            Trajectory(str(number), time, simulated, real + rng.normal(0, 5e-4, real.shape))
        )
    return made


def rows_of(made, share=None, spell=lambda vector: json.dumps(vector.round(6).tolist())):
    """Return an input table and its truth, with headers."""
    table = [[*HEADER, "simulation_positions", "observation_state"]]
    truth = [[*HEADER, "observation_state"]]
    for task, t in enumerate(made):
        shown = t.showing(share).prefix if share else t.prefix
        for frame, time in enumerate(t.time):
            keys, real = [len(table) - 1, task, frame, f"{time:.4f}"], spell(t.observed[frame])
            table.append([*keys, spell(t.simulated[frame]), real if frame < shown else ""])
            if frame >= shown:
                truth.append([*keys, real])
    return table, truth


def write(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path
