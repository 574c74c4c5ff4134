"""The commands that write an input folder."""

from das.api.settings import cluster_of, settings_of
from das.config import required
from das.ingest.synth import write_nation


def synth(*overrides: str) -> dict[str, int]:
    """Write a made-up input folder. Returns how many persons, units and areas it has."""
    settings = settings_of("synth", overrides)
    uri, scale = required(settings, "output.path"), settings["scale"].positive()
    if scale > 2:
        settings["scale"].fail(f"{scale} is over the limit of 2, twice the United States. Give a smaller one.")
    states = settings["states"].whole(1, 51) if settings.get("states") else None
    sizes = write_nation(cluster_of(settings), uri, float(scale), settings["seed"].whole(), states)
    print(f"Wrote a made-up input to {uri}: " + ", ".join(f"{count:,} {name}" for name, count in sizes.items()) + ".")
    return sizes
