"""Stands in for your hardware: a process that takes one JSON request a line, and answers it.

A cart rolls on a rail. Its motor pulls in proportion to the volts, which arrive two steps late, and
its bearings drag.
"""

import json
import sys
from collections import deque

import numpy as np

PERIOD_S, MASS_KG, PULL_N_PER_V, DRAG = 0.05, 0.5, 0.4, 1.2

rng = np.random.default_rng(0)
for line in sys.stdin:
    request = json.loads(line)
    if request["do"] == "reset":
        place_m, speed, on_its_way = 0.0, 0.0, deque([0.0, 0.0])
        volts = 0.0
    elif request["do"] == "act":
        for _ in range(10):
            speed += (PULL_N_PER_V * volts - DRAG * speed) / MASS_KG * PERIOD_S / 10
            place_m += speed * PERIOD_S / 10
        on_its_way.append(request["volts"])
        volts = on_its_way.popleft()
    print(json.dumps({"place_m": rng.normal(place_m, 0.001)}), flush=True)
