"""Tasks for the engines' tests. They are in a module of their own, so that workers can import them."""

import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

from das.errors import BadInput


def square(number):
    return number * number


def tries_so_far(folder, name):
    """Count this try."""
    with Path(folder, str(name)).open("a") as file:
        file.write("x")
        return file.tell()


def fail_at_first(folder, failures, number):
    if tries_so_far(folder, number) <= failures:
        raise RuntimeError("not yet")
    return number


def refuse(folder, number):
    tries_so_far(folder, number)
    raise BadInput(f"{number} is refused")


def die_at_first(folder, deaths, number):
    if number == 3 and tries_so_far(folder, number) <= deaths:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def die_once_each(folder, number):
    if tries_so_far(folder, number) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return number


def emit_digits(folder, number):
    """Its first try fails when it has emitted everything."""
    yield from ((int(digit), number) for digit in str(number))
    if tries_so_far(folder, number) == 1:
        raise RuntimeError("after emitting")


def gather_or_die(folder, key, pieces):
    return die_at_first(folder, 1, key), sorted(pieces)


def emit_and_write_for_ever(folder, number):
    yield number, "a confidential row"
    while True:
        Path(folder, str(os.getpid())).touch()
        time.sleep(0.01)


def process_id(_):
    return os.getpid()


@contextmanager
def masking():
    try:
        yield
    except RuntimeError:
        raise BadInput("masked") from None


def note_rows(file, batches):
    """Pass rows on, and add a byte to the file for each."""
    for batch in batches:
        with open(file, "ab") as notes:
            notes.write(b"x" * len(batch))
        yield batch


def die_beside_a_straggler(folder, item):
    """At first, item 0 goes on until its worker is ended, and item 1 kills its worker."""
    mark = folder / str(item)
    if mark.exists():
        return item
    if item == 0:
        mark.touch()
        time.sleep(20)
        (folder / "outlasted").touch()
        return item
    while not (folder / "0").exists():
        time.sleep(0.01)
    mark.touch()
    os.kill(os.getpid(), signal.SIGKILL)
