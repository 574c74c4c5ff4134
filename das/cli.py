"""`das COMMAND key=value ...`: arguments to one function call, and errors to an exit status."""

import os
import sys
from collections.abc import Sequence

from das import __version__
from das.commands import COMMANDS, KEYS
from das.errors import BadInput, DasError, suggest
from das.interruption import interrupt_only_once


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status."""
    if arguments is None:  # the process is ours, and however it is told to end, confidential scratch files must go
        interrupt_only_once()
    name, *overrides = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if name in ("--help", "-h", "help"):
            print(overview())
        elif name == "--version":
            print(f"das {__version__}")
        elif name not in COMMANDS:
            raise BadInput(f"There is no command {name}. {suggest(name, COMMANDS)}")
        elif {"--help", "-h"} & set(overrides):
            print(usage(name))
        else:
            from das import api

            getattr(api, "import_" if name == "import" else name.replace("-", "_"))(*overrides)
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


def overview() -> str:
    commands = "\n".join(f"  {name:<13}{command.does}" for name, command in COMMANDS.items())
    return (
        "das publishes a census under differential privacy.\n\nusage: das COMMAND key=value ...\n\n"
        f"{commands}\n\n`das COMMAND --help` gives a command's keys and an example."
    )


def usage(name: str) -> str:
    command = COMMANDS[name]
    keys = "\n".join(f"  {key:<23}{KEYS.get(f'{name} {key}') or KEYS[key]}" for key in command.keys)
    return f"das {name}: {command.does}\n\nkeys:\n{keys}\n\nexample:\n  das {name} {command.example}"
