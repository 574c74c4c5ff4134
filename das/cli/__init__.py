"""`das COMMAND key=value ...`: arguments to one function call, and errors to an exit status.

`keys` and `sections` declare every key, `parsing` reads them, and `usage` makes the help from them. None of those
imports anything heavy. `strategy`, and the modules that are named as a command's module in `das.commands`, parse, call
and print. `terminal` shows progress, and `summary` words what a release spent and wrote.
"""

import atexit
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any

from das import __version__, progress
from das.cli.keys import COMMANDS
from das.cli.terminal import Terminal
from das.cli.usage import overview, usage
from das.errors import BadInput, DasError, suggest
from das.interruption import interrupt_only_once

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and give its exit status."""
    if arguments is None:  # the process is ours, and however it is told to end, confidential scratch files must go
        interrupt_only_once()
        arguments = sys.argv[1:]
        _spare_the_collector()
        if isinstance(sys.stdout, io.TextIOWrapper):  # so that a log has every line at once, and in order
            sys.stdout.reconfigure(line_buffering=True)
    name, *overrides = arguments or ["--help"]
    try:
        if name in ("--help", "-h", "help"):
            print(overview())
        elif name == "--version":
            print(f"das {__version__}")
        elif name not in COMMANDS:
            raise BadInput(f"There is no command {name}. {suggest(name, COMMANDS)}")
        elif "--help" in overrides or "-h" in overrides:
            print(usage(COMMANDS[name]))
        else:
            execute(name, overrides)
        sys.stdout.flush()
    except DasError as error:
        print(f"das: {error}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"das: {error}. Finished work is kept: remove the cause, then repeat the same command.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("das: interrupted. Any noise that was drawn is kept: repeat the same command to go on.", file=sys.stderr)
        return 1
    return 0


def _spare_the_collector() -> None:
    """Save the second or so that Python would spend looking for garbage among the libraries' own objects."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def execute(name: str, overrides: Sequence[str]) -> Any:
    """Parse a command's keys, call it with its progress on standard error, and print its result. Gives its value."""
    from das.cli.engines import get_workers_ready  # it imports Hydra, which the help does not need

    command = COMMANDS[name]
    if command.needs_workers:
        get_workers_ready(command, overrides)
    handler = pkgutil.resolve_name(command.handler)  # only now, so that no other command's modules are loaded
    with progress.reported_to(Terminal()):
        try:
            return handler(overrides)
        except DasError as error:
            if error.release:
                from das.commands.status import add_status

                add_status(error)
            raise
