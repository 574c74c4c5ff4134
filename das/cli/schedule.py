"""Parse, call and print: `das scheduled`. Its file is read here, since its runs are written in `das run`'s keys."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from das.cli.engines import engine_choice_of
from das.cli.keys import RunKeys, ScheduledKeys
from das.cli.parsing import parse
from das.cli.releasing import options_of, print_finished
from das.commands import schedule as scheduling
from das.engine.choice import choose_engine
from das.files.places import normal_uri, read_file
from das.model.document import MAX_BYTES, Node, read_yaml

_SET_BY_SCHEDULE = ("input.path", "output.path", "work.path", "given.release", "ledger.path", "dataset.id", "profile")
_FOLDERS_TO_COME = ("input.path=DELIVERY", "output.path=RELEASE")  # `das run` requires them, and no option holds them


def scheduled(overrides: Sequence[str]) -> list[dict[str, Any]]:
    """Carry out `das scheduled`, and give the manifests."""
    keys = parse(ScheduledKeys, overrides)
    engine_overrides = [override for override in overrides if not override.lstrip("+").startswith("schedule.")]
    schedule = read_schedule(keys.schedule.path, engine_overrides)
    firing = scheduling.scheduled(
        schedule, delivery=keys.schedule.delivery, before_each=_print_heading, after_each=print_finished
    )
    if firing.delivery is None:
        print(f"Nothing to do: there is no {schedule.inputs}/DATASET/NAME/{scheduling.COMPLETE}.")
    return [release.document for release in firing.releases]


def _print_heading(delivery: str, run: scheduling.ScheduledRun) -> None:
    print(f"\n{delivery}: {run.name}", flush=True)


def read_schedule(uri: str, shared_overrides: Sequence[str] = ()) -> scheduling.Schedule:
    """Read a schedule's file. Each run takes the shared overrides, and then its own keys."""
    document = Node(read_yaml(read_file(uri, "schedule.path", MAX_BYTES), uri), source=uri)
    document.only("inputs", "releases", "work", "ledger", "runs")
    engine_for = cache(choose_engine)  # so that any notice of it is given once
    runs: list[scheduling.ScheduledRun] = []
    for entry in document["runs"].each():
        earlier = [run.name for run in runs]
        name, given = _name_of(entry, earlier), _given_of(entry, earlier)
        keys = parse(RunKeys, [*shared_overrides, *_overrides_of(entry), *_FOLDERS_TO_COME])
        runs.append(scheduling.ScheduledRun(name, options_of(keys), given, engine_for(engine_choice_of(keys))))
    return scheduling.Schedule(
        inputs=normal_uri(document["inputs"].text()),
        releases=normal_uri(document["releases"].text()),
        work=normal_uri(document["work"].text()),
        ledger=normal_uri(document["ledger"].text()),
        runs=tuple(runs),
    )


def _name_of(entry: Node, earlier: list[str]) -> str:
    stem = entry["product"].text().rpartition("/")[2].partition(".")[0]
    name = entry.get("name", stem).text()
    if name in earlier or not name.replace("-", "_").isidentifier():
        entry.get("name").fail(f"{name!r} is taken, or cannot name a folder. Give this run a plain name of its own.")
    return name


def _given_of(entry: Node, earlier: list[str]) -> str | None:
    given = entry.get("given")
    if not given:
        return None
    if given.text() not in earlier:
        given.fail("this is not the name of an earlier run. List that run first.")
    return given.text()


def _overrides_of(entry: Node) -> list[str]:
    overrides = []
    for key, value in entry.items():
        if key.lstrip("+") in _SET_BY_SCHEDULE:
            value.fail("the schedule sets this key. Remove it.")
        if key not in ("name", "given"):
            overrides.append(f"{key}={','.join(value.texts())}")
    return overrides
