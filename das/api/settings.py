"""The keys that several commands share, as objects."""

from das.commands import COMMANDS
from das.config import ledger_of, load_settings, optional, required
from das.model.document import Node
from das.publish.areas import AreaChoice
from das.spark import Cluster


def settings_of(command: str, overrides: tuple[str, ...]) -> Node:
    return load_settings(command, COMMANDS[command].keys, overrides)


def cluster_of(settings: Node) -> Cluster:
    return Cluster(required(settings, "spark.master"), required(settings, "spark.driver_memory"))


def areas_of(settings: Node) -> AreaChoice:
    return AreaChoice(*(optional(settings, key) for key in ("geolevel", "areas.path", "areas.column", "areas.within")))


def wants_json(settings: Node) -> bool:
    return bool(settings.get("format")) and settings["format"].choice("text", "json") == "json"


def releases_of(settings: Node) -> tuple[str, ...]:
    return settings.get("release").texts() or (required(settings, "release"),)


def record_read(settings: Node, command: str, source: str) -> None:
    if ledger := ledger_of(settings):
        ledger.record_read(command, source)
