"""False alarms of the safety check: on every real episode that has a twin, and on probes."""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np

import truetwin
from benchmarks.common import SHARED, row, twin_of
from truetwin.errors import UnsafeMotionError

SETS = (
    *("so101_tape", "so101_sandrini", "so101_filmed", "so101_sage", "droid", "franka_bag"),
    *("franka_csv", "rebot_b601", "koch", "piper", "bam_pendulum"),
)
LOOK_AHEAD_S = 0.2
STREAMED_S = 10.0  # of each episode


def refused(job, *arguments, **options) -> bool:
    try:
        job(*arguments, **options)
    except UnsafeMotionError as error:
        print(f"  {error}")
        return True
    return False


def stream(twin, episode) -> None:
    rate_hz = min(max(1 / np.median(np.diff(episode.time_s)), 10), 50)
    time_s = episode.time_s[0] + np.arange(0, min(episode.duration_s, STREAMED_S), 1 / rate_hz)
    path = np.column_stack([np.interp(time_s, episode.time_s, own) for own in episode.position.T])
    compensator = truetwin.Compensator(twin, rate_hz, si=True)
    for k in range(len(path)):
        compensator.step(path[k : k + 1 + round(LOOK_AHEAD_S * rate_hz)])


def on_episodes(name: str, twin) -> None:
    logs = SHARED / "data" / name
    episodes = truetwin.read_logs(logs, twin=twin).episodes
    each = (truetwin.LogOptions(episodes=number) for number in numbers_of(logs))
    whole = sum(refused(truetwin.compensate, twin, logs, options=options) for options in each)
    streamed = sum(refused(stream, twin, episode) for episode in episodes)
    what = f"{name}, {len(episodes)} episodes: refused whole / streamed"
    row(what, f"{whole} / {streamed}", "none", not whole + streamed)


def numbers_of(logs: Path) -> list[str]:
    return [str(k) for k in range(truetwin.inspect(logs).episodes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to keep the twins in")
    parser.add_argument("--sets", nargs="*", default=SETS)
    parser.add_argument("--probes", type=int, default=100)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        twins = {name: twin_of(name, arguments.keep or Path(scratch)) for name in arguments.sets}
        for name, twin in twins.items():
            on_episodes(name, twin)

        def probe_and_play(seed: int) -> None:
            twin = [*twins.values(), "so101", "panda"][seed % (len(twins) + 2)]
            subject = {"robot": twin} if isinstance(twin, str) else {"twin": twin}
            file = Path(scratch) / f"probe{seed}.csv"
            truetwin.probe(**subject, out=file, seconds=20, seed=seed)
            if not (result := truetwin.play(twin, file)).completed:
                raise UnsafeMotionError(result.stopped or f"{file} did not come to rest.")

        alarms = sum(refused(probe_and_play, seed) for seed in range(arguments.probes))
        row(f"{arguments.probes} probes, each played: refused", str(alarms), "none", not alarms)


if __name__ == "__main__":
    main()
