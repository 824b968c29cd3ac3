"""A user's own recording loop, for `check.py`: python -m conformance.own_loop OUT"""

import json
import sys
from pathlib import Path

import numpy as np

import truetwin

TOP = "observation.images.top"
TEXTS = ["Öffne die Tür", None, "Stack the cups", "Öffne die Tür", "Push", None]

if __name__ == "__main__":
    out, planted = Path(sys.argv[1]), []
    features = {"action": ["shoulder.pos", "gripper.pos"], TOP: (64, 96)}
    for count in (3, len(TEXTS)):
        with truetwin.DatasetRecorder(out, features, fps=20, task="Reach") as recorder:
            recorder.reject("warming_up")
            for episode in range(recorder.accepted, count):
                frames = []
                for k in range(5):
                    action, colour = [k, episode + 0.5], [40 + 30 * episode, 200 - 30 * k, 120]
                    frames.append({"action": action, TOP: np.full((64, 96, 3), colour, np.uint8)})
                    seen = {"vectors": {"action": action}, "corners": {TOP: [colour, colour]}}
                    planted.append(seen | {"task": TEXTS[episode] or "Reach"})
                recorder.add(frames, {"reached": True}, task=TEXTS[episode])
    out.with_suffix(".json").write_text(json.dumps(planted))
