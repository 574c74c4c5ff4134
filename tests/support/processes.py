"""Starting processes quickly, and waiting for them."""

import multiprocessing
import os
import time
from contextlib import suppress

import psutil

from das.engine.pool import start_early

FORKS = multiprocessing.get_context("forkserver")


def forked(function, *arguments):
    """Start a call in a new process. Like a local worker, it has the libraries loaded already."""
    start_early()
    process = FORKS.Process(target=function, args=arguments)
    process.start()
    return process


def exit_status(process):
    """Wait for a forked process. The status is negative if a signal killed it."""
    process.join(200)
    return process.exitcode


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def ended_with_its_children(driver):
    """Wait for a driver that leads a session, and give what it said. Its workers and any JVM must end by themselves."""
    said = driver.communicate(timeout=200)[0]

    def alive():
        found = []
        for other in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(other.pid) == driver.pid and other.status() != psutil.STATUS_ZOMBIE:
                    found.append(other)
        return found

    wait_for(lambda: not alive())
    return said
