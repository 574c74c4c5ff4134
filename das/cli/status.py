"""Parse, call and print: `das status`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from das.cli.keys import StatusKeys
from das.cli.parsing import parse
from das.commands import status as statuses


def status(overrides: Sequence[str]) -> dict[str, Any]:
    """Carry out `das status`, and give what it found."""
    keys = parse(StatusKeys, overrides)
    found = statuses.status(keys.release, work=keys.work.path)
    print(json.dumps(asdict(found), indent=1) if keys.format == "json" else found)
    return asdict(found)
