"""Interrupts steps with a real signal at random moments, and looks for a state in between,
or a lock that is still held.

python benchmarks/interrupts.py
"""

import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import localpc

INTERRUPTS = 500
TRAINERS = {"meta": {}, "ipc": {"rule": "ipc"}, "precision": {"rule": "precision"}}
X, Y = np.random.default_rng(0).normal(size=(32, 64)), np.arange(32) % 10


def everything(trainer: localpc.Trainer) -> list[bytes]:
    return [array.tobytes() for array in (trainer.net.state() | trainer.state()).values()]


def another_thread_can_lock(net: localpc.Network) -> bool:
    def lock_and_free() -> bool:
        if free := net.lock.acquire(blocking=False):
            net.lock.release()
        return free

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lock_and_free).result()


signal.signal(signal.SIGALRM, signal.default_int_handler)
for name, settings in TRAINERS.items():
    trainer = localpc.Trainer(localpc.build("mlp", (64,), 10), device="cpu", **settings)
    trainer.step(X, Y)
    weights, state, absent = trainer.net.state(), trainer.state(), everything(trainer)
    began = time.perf_counter()
    trainer.step(X, Y)
    seconds, whole, outcomes = time.perf_counter() - began, everything(trainer), Counter()
    while outcomes.total() < INTERRUPTS:
        trainer.net.load_state(weights)
        trainer.load_state(state)
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, seconds))
            trainer.step(X, Y)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            if not another_thread_can_lock(trainer.net):
                sys.exit(f"{name}: an interrupt left the network locked")
            now = everything(trainer)
            outcomes["whole" if now == whole else "absent" if now == absent else "IN BETWEEN"] += 1
    print(name, dict(outcomes))
