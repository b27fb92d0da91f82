"""Tasks that misbehave. Workers import this module, so it loads nothing else."""

import os
import signal
import time


def fail_once(marker, mishap):
    if not marker.exists():
        marker.write_text(str(os.getpid()))
        mishap()
    return "done"


def crash():
    os.kill(os.getpid(), signal.SIGKILL)


def run_out_of_memory():
    bytearray(1 << 60)


def hang():
    time.sleep(600)


def throw(error):
    raise error


def wait_for(file):
    while not file.exists():
        time.sleep(0.01)
