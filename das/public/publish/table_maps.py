"""The map of a table of counts or estimates: a panel for each of its first few plans and cells."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from das.model.arrays import Floats
from das.public.publish.assignment import Assignment
from das.public.publish.outlines import Outlines
from das.public.publish.provenance import warnings
from das.public.publish.questions import Question
from das.store.release import Release

if TYPE_CHECKING:
    from das.public.publish.maps import Map

MOST_PANELS = 12
OFFICIAL = ("count",)
ESTIMATED = ("estimate", "margin")


@dataclass
class TableMap:
    """Gathers what a map shows while a table's rows go by, and then draws it."""

    release: Release
    question: Question
    assignment: Assignment
    outlines: Outlines
    shown: Sequence[str]  # `OFFICIAL`, or some of `ESTIMATED`
    _values: list[Floats] = field(default_factory=list)  # batches, by area, figure and what is shown

    def __post_init__(self) -> None:
        self._figures = min(self.question.figures, MOST_PANELS // len(self.shown))
        plans = min(len(self.assignment.plans), MOST_PANELS // (self._figures * len(self.shown)))
        self.drawn = self.assignment.between(0, self.assignment.starts[plans])
        self._shapes = {name: self.outlines.of_areas(plan) for name, plan in self.drawn.each_plan().items()}

    def passing(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Give the batches of the table as they are, and keep the figures to draw."""
        for table in tables:
            if sum(map(len, self._values)) < len(self.drawn):
                columns = np.column_stack([_shown(table, what) for what in self.shown])
                self._values.append(
                    columns.reshape(-1, self.question.figures, len(self.shown))[:, : self._figures].copy()
                )
            yield table

    def draw_from(self, tables: Iterable[pa.Table]) -> "Map":
        """Draw the map of a table that is wanted for nothing else. It need only have the areas `drawn`."""
        deque(self.passing(tables), maxlen=0)
        return self.draw()

    def draw(self) -> "Map":
        """Draw the map, once the table has gone by."""
        from das.public.publish.maps import Kind, Panel, draw  # Matplotlib is slow to import

        values, is_share = np.concatenate(self._values), self.question.is_share
        panels = []
        for start, (plan, (areas, shapes)) in zip(self.drawn.starts, self._shapes.items()):
            for figure in range(self._figures):
                for column, what in enumerate(self.shown):
                    own = values[start + areas, figure, column]
                    kind: Kind = "count"
                    if what == "margin":
                        kind = "margin"
                    elif self.question.is_difference:
                        kind = "error"  # its scale has zero in the middle
                    panels.append(Panel(self._title(plan, figure, what), kind, shapes, own, is_share))
        return draw(panels, notes=self._notes(len(panels)), across=2 if len(self.shown) == 2 else 3)

    def _title(self, plan: str, figure: int, what: str) -> str:
        labels = [texts[figure].as_py() for name, texts in self.question.labels.items()]
        subject = ", ".join(labels) or self.release.product.table.capitalize()
        ending = {"count": "", "estimate": ": estimate", "margin": ": margin of error (90%)"}[what]
        return f"{subject}, by {plan.replace('_', ' ')}{ending}"

    def _notes(self, panels: int) -> list[str]:
        notes = ["Official counts, which hold noise."]
        if self.shown != OFFICIAL:
            notes = ["Estimates for research, and not the official counts."]
        all_panels = len(self.assignment.plans) * self.question.figures * len(self.shown)
        if panels < all_panels:
            notes.append(f"These are the first {panels} of {all_panels:,} maps. Ask for a sum of cells, or one plan.")
        if any(map(self.outlines.shows_in_part, self.drawn.each_plan().values())):
            notes.append("The shapes cover only part of some areas. Each area's figure is still that of all of it.")
        return [*notes, *warnings([self.release])]


def _shown(table: pa.Table, what: str) -> Floats:
    """Take one figure from a batch. The figures are its last columns, whose names an attribute may have taken."""

    def column(place: int) -> Floats:
        return table.column(place).to_numpy().astype(float)

    if what == "count":
        return column(-1)
    estimate, upper = column(-4), column(-1)
    return estimate if what == "estimate" else upper - estimate
