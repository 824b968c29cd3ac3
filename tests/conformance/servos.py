"""Six mock STS3215 servos on a pseudo-terminal. They speak Feetech's protocol."""

import os
import select
import threading
import time
import tty

import numpy as np

# Addresses in the servo's control table.
MODEL, ID, LOWEST, HIGHEST, P_GAIN, TORQUE, GOAL, PRESENT = 3, 5, 9, 11, 21, 40, 42, 56
PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83
STS3215 = 777
LAG_S = 0.08
TICKS_A_SECOND = 3000


class Servos:
    """`ticks` are their true positions. `walls` are the lowest and highest that each can reach."""

    def __init__(self, ranges, ticks, powered=False, goals=None):
        self.ticks = np.array(ticks, dtype=float)
        self.walls = np.array([[0.0, 4095.0]] * 6)
        self.history = []  # of (time, goals, ticks, torque), whenever a goal or a torque is written
        self.mute = False
        self._tables = [bytearray(256) for _ in range(6)]
        for k, (low, high) in enumerate(ranges):
            words = {MODEL: STS3215, LOWEST: low, HIGHEST: high, GOAL: goals[k] if goals else 0}
            for address, value in words.items():
                self._tables[k][address : address + 2] = int(value).to_bytes(2, "little")
            self._tables[k][ID], self._tables[k][TORQUE] = k + 1, powered
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port, self._moved_s, self._open = os.ttyname(self._slave), time.monotonic(), True
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def register(self, address, size=1):
        return np.array(
            [int.from_bytes(t[address : address + size], "little") for t in self._tables]
        )

    def _serve(self):
        pending = b""
        while self._open:
            if select.select([self._master], [], [], 0.005)[0]:
                pending += os.read(self._master, 4096)
            self._move()
            while len(pending) >= 4 and len(pending) >= 4 + pending[3]:
                packet, pending = pending[: 4 + pending[3]], pending[4 + pending[3] :]
                assert packet[:2] == b"\xff\xff"
                assert packet[-1] == ~sum(packet[2:-1]) & 0xFF
                if not self.mute:
                    self._obey(packet[2], packet[4], packet[5:-1])

    def _move(self):
        elapsed_s, self._moved_s = time.monotonic() - self._moved_s, time.monotonic()
        goal = np.clip(self.register(GOAL, 2), self.register(LOWEST, 2), self.register(HIGHEST, 2))
        step = (goal - self.ticks) * (1 - np.exp(-elapsed_s / LAG_S)) * self.register(TORQUE)
        most = TICKS_A_SECOND * elapsed_s
        self.ticks = np.clip(self.ticks + np.clip(step, -most, most), *self.walls.T)
        for table, tick in zip(self._tables, self.ticks, strict=True):
            table[PRESENT : PRESENT + 2] = round(tick).to_bytes(2, "little")

    def _obey(self, servo, instruction, data):
        if instruction == SYNC_READ:
            for own in data[2:]:
                self._answer(own, self._tables[own - 1][data[0] : data[0] + data[1]])
        elif instruction == SYNC_WRITE:
            for first in range(2, len(data), data[1] + 1):
                self._write(data[first], data[0], data[first + 1 : first + 1 + data[1]])
        elif instruction == READ:
            self._answer(servo, self._tables[servo - 1][data[0] : data[0] + data[1]])
        else:
            assert instruction in (PING, WRITE)
            if instruction == WRITE:
                self._write(servo, data[0], data[1:])
            self._answer(servo, b"")
        if instruction in (WRITE, SYNC_WRITE) and data[0] in (GOAL, TORQUE):
            state = self.register(GOAL, 2), self.ticks.copy(), self.register(TORQUE)
            self.history.append((time.monotonic(), *state))

    def _write(self, servo, address, data):
        self._tables[servo - 1][address : address + len(data)] = data

    def _answer(self, servo, data):
        body = bytes([servo, len(data) + 2, 0, *data])
        os.write(self._master, b"\xff\xff" + body + bytes([~sum(body) & 0xFF]))
