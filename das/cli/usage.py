"""The help, made from the declarations of the commands and their keys."""

from das.cli.declaring import Key, keys_of
from das.cli.keys import COMMANDS, Command


def overview() -> str:
    """List the commands."""
    commands = "\n".join(f"  {command.name:<13}{command.does}" for command in COMMANDS.values())
    return (
        "das publishes a census under differential privacy.\n\nusage: das COMMAND key=value ...\n\n"
        f"{commands}\n\n`das COMMAND --help` gives a command's keys and an example."
    )


def usage(command: Command) -> str:
    """List a command's keys with their defaults, and give an example."""
    keys = "\n".join(f"  {key.name:<22} {key.about.help}{_without(key)}" for key in keys_of(command.config).values())
    return f"das {command.name}: {command.does}\n\nkeys:\n{keys}\n\nexample:\n  das {command.name} {command.example}"


def _without(key: Key) -> str:
    """Say what happens if the key is left out."""
    if key.is_required:
        return " (required)"
    if key.about.otherwise:
        return f" (default: {key.about.otherwise})"
    if key.default in (None, ()):
        return ""
    if key.default is False:
        return " (default: false)"
    return f" (default: {key.default})"
