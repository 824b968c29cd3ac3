"""The truetwin side of `make conformance`. `check.py` runs it in truetwin's own environment.

python -m conformance.write OUT EPISODES [--like DATASET] [--unfinished]
"""

import argparse
import json
import os
from pathlib import Path

from support import attempts

from truetwin.logs.formats.lerobot.schema import Schema
from truetwin.logs.formats.lerobot.stream import Filing
from truetwin.tasks.recorder import opening


def generate(out, episodes, like, unfinished):
    """Make a dataset, and leave beside it the frames that LeRobot should find there."""
    schema = Schema.of_dataset(like, "Move the cube") if like else attempts.FILMED
    opening.FILING = Filing(episodes_per_file=4)  # so that a few episodes fill several files
    planted = []
    for number in attempts.accepted_numbers(episodes):
        frames = attempts.attempt(number, schema).frames
        for k in range(len(frames["action"])):
            corners = {
                key: attempts.image(camera, number, k)[[4, -4], [4, -4]].tolist()
                for key, camera in schema.cameras.items()
            }
            vectors = {key: values[k].tolist() for key, values in frames.items()}
            planted.append({"task": schema.task, "vectors": vectors, "corners": corners})
    out.with_suffix(".json").write_text(json.dumps(planted))

    def die_at_the_end(number):
        if unfinished and number == attempts.accepted_numbers(episodes)[-1]:
            os._exit(0)

    attempts.record(out, episodes, schema, on_commit=die_at_the_end)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("episodes", type=int)
    parser.add_argument("--like", type=Path)
    parser.add_argument("--unfinished", action="store_true")
    generate(**vars(parser.parse_args()))
