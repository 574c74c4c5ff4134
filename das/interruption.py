"""Making Ctrl-C wait for a short step that must not be left half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_REQUESTS_TO_END = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def interruption_deferred() -> Iterator[threading.Event]:
    """Hold back Ctrl-C and other requests to end until the block is done, and then deliver the first of them.

    The event is set as soon as one comes.
    """
    has_come = threading.Event()
    if threading.current_thread() is not threading.main_thread():  # no other thread is ever interrupted
        yield has_come
        return
    received: list[int] = []

    def receive(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a handler can interrupt itself, and the event's lock is not reentrant
            has_come.set()

    handlers = {number: signal.signal(number, receive) for number in _heeded()}
    try:
        yield has_come
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def interrupt_only_once() -> None:
    """Make the first request to end act as Ctrl-C does, and ignore the rest, so that none cuts the clean-up short."""

    def interrupt(_number: int, _frame: object) -> NoReturn:
        for number in _REQUESTS_TO_END:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _heeded():
        signal.signal(number, interrupt)


def _heeded() -> list[signal.Signals]:
    """The signals that this process has not been told to ignore, as by nohup."""
    return [number for number in _REQUESTS_TO_END if signal.getsignal(number) not in (signal.SIG_IGN, None)]
