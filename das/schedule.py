"""A schedule: which delivery a firing takes, and the runs that it makes of it."""

from dataclasses import dataclass

from das.errors import BadInput
from das.files.places import folder_at, normal_uri, read_file
from das.model.document import MAX_BYTES, Node, read_yaml

COMPLETE = "_COMPLETE"
_FIXED = ("input.path", "output.path", "work.path", "given.release", "ledger.path", "dataset.id", "profile")


@dataclass(frozen=True)
class Run:
    name: str
    given: str | None  # an earlier run's name
    overrides: tuple[str, ...]


@dataclass(frozen=True)
class Schedule:
    inputs: str
    releases: str
    work: str
    ledger: str
    runs: tuple[Run, ...]

    def overrides(self, run: Run, delivery: str) -> list[str]:
        given = [f"given.release={self.releases}/{delivery}/{run.given}"] if run.given else []
        return [
            *run.overrides,
            *given,
            f"input.path={self.inputs}/{delivery}",
            f"output.path={self.releases}/{delivery}/{run.name}",
            f"work.path={self.work}/{delivery}/{run.name}",
            f"ledger.path={self.ledger}",
            f"dataset.id={delivery.partition('/')[0]}",
            "profile=production",
        ]


def read_schedule(uri: str) -> Schedule:
    places = ("inputs", "releases", "work", "ledger")
    node = Node(read_yaml(read_file(uri, "schedule.path", MAX_BYTES), uri), source=uri).only(*places, "runs")
    runs: list[Run] = []
    for each in node["runs"].each():
        runs.append(_run(each, [run.name for run in runs]))
    inputs, releases, work, ledger = (normal_uri(node[key].text()) for key in places)
    return Schedule(inputs, releases, work, ledger, tuple(runs))


def _run(node: Node, earlier: list[str]) -> Run:
    stem = node["product"].text().rpartition("/")[2].partition(".")[0]
    name = node.get("name", stem).text()
    if name in earlier or not name.replace("-", "_").isidentifier():
        node.get("name").fail(f"{name!r} is taken, or cannot name a folder. Give this run a plain name of its own.")
    if node.get("given") and node["given"].text() not in earlier:
        node["given"].fail("this is not the name of an earlier run. List that run first.")
    keys = {key: value for key, value in node.items() if key not in ("name", "given")}
    for key in set(keys) & set(_FIXED):
        keys[key].fail("the schedule sets this key. Remove it.")
    overrides = tuple(f"{key}={','.join(value.texts())}" for key, value in keys.items())
    return Run(name, node.get("given").value, overrides)


def choose_delivery(schedule: Schedule, wanted: str | None) -> str | None:
    """DATASET/NAME of the delivery that was marked complete last, unless one is named."""
    folder = folder_at(schedule.inputs)
    markers = [name for name in folder.list() if name.count("/") == 2 and name.endswith(f"/{COMPLETE}")]
    deliveries = [name.rpartition("/")[0] for name in sorted(markers, key=lambda name: (folder.modified(name), name))]
    if wanted and wanted not in deliveries:
        raise BadInput(f"There is no {folder.uri}/{wanted}/{COMPLETE}. Name a complete delivery as DATASET/NAME.")
    return wanted or (deliveries[-1] if deliveries else None)
