"""Maps that colour areas by a figure: a count, a share, a margin of error or an error."""

import io
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from das.model.arrays import Floats

Kind = Literal["count", "margin", "error"]

_COLOURS = {"count": "YlGnBu", "margin": "YlOrBr", "error": "RdBu_r"}  # colour-blind safe
_NO_FIGURE = "#c8c8c8"
_PANELS_ACROSS = 3
_MOST_LETTERS = 130  # in the codes of all the areas; more would hide the map
_MANY_AREAS = 200  # among so many, a few extreme ones would take up the whole scale
_STYLE: Any = {"text.parse_math": False, "font.size": 9.5}  # a name may hold dollar signs


@dataclass(frozen=True)
class Panel:
    """One map."""

    title: str
    kind: Kind
    shapes: Any  # a GeoSeries, with the areas' codes as its index
    values: Floats  # of each shape; NaN where there is none
    is_percent: bool = False


class Map(Figure):
    """A Matplotlib figure that a notebook shows as it is."""

    def png(self) -> bytes:
        """Draw it as a PNG file."""
        image = io.BytesIO()
        with rc_context(_STYLE):
            self.savefig(image, format="png", dpi=130, metadata={"Software": None})
        return image.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()


@rc_context(_STYLE)
def draw(panels: Sequence[Panel], *, notes: Sequence[str] = (), across: int = _PANELS_ACROSS) -> Map:
    """Draw some maps side by side, with notes below them."""
    across = min(across, len(panels))
    down = math.ceil(len(panels) / across)
    west, south, east, north = panels[0].shapes.total_bounds
    width = 7.5 if across == 1 else 5
    height = float(np.clip(0.8 * width * (north - south) / (east - west), 2, 6.5)) + 0.9
    figure = Map((width * across, height * down + 0.2 * len(notes)), layout="compressed")
    paths = {id(panel.shapes): panel.shapes for panel in panels}  # most panels share theirs
    paths = {key: [_path(shape) for shape in shapes.normalize()] for key, shapes in paths.items()}
    for number, panel in enumerate(panels, start=1):
        _draw_panel(figure, figure.add_subplot(down, across, number), panel, paths[id(panel.shapes)])
    if any(np.isnan(panel.values).any() for panel in panels):
        notes = ["A grey area has no figure.", *notes]
    if notes:
        lines = [textwrap.fill(note, int(15 * width * across)) for note in notes]
        figure.supxlabel("\n".join(lines), fontsize=8.5)
    return figure


def _draw_panel(figure: Figure, axes: Axes, panel: Panel, paths: list[Path]) -> None:
    scale, clipped_end = _scale(panel)
    areas = PathCollection(
        paths,
        array=panel.values,
        cmap=colormaps[_COLOURS[panel.kind]].with_extremes(bad=_NO_FIGURE),
        norm=scale,
        edgecolor="#555",
        linewidth=0.1 if len(paths) > _MANY_AREAS else 0.5,
    )
    axes.add_collection(areas, autolim=False)
    west, south, east, north = panel.shapes.total_bounds
    axes.set(xlim=(west, east), ylim=(south, north), aspect="equal", title=textwrap.fill(panel.title, 48))
    axes.set_axis_off()

    def tick(value: float, _: Any) -> str:
        return f"{100 * value:.4g}%" if panel.is_percent else f"{value:z,.10g}"

    is_whole = not panel.is_percent and bool((np.nan_to_num(panel.values) % 1 == 0).all())
    ticks = MaxNLocator(6, integer=is_whole)
    figure.colorbar(areas, ax=axes, shrink=0.7, extend=clipped_end, ticks=ticks, format=FuncFormatter(tick))
    if sum(map(len, panel.shapes.index)) <= _MOST_LETTERS:
        box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
        for code, point in panel.shapes.representative_point().items():
            axes.text(point.x, point.y, code, fontsize=7, ha="center", va="center", bbox=box)


def _scale(panel: Panel) -> tuple[Normalize, str]:
    """Choose the range of the colours, and say which of its ends some values pass."""
    values = panel.values[~np.isnan(panel.values)]
    if not values.any():
        return Normalize(-1 if panel.kind == "error" else 0, 1), "neither"
    reach = np.abs(values).max()
    if len(values) > _MANY_AREAS:
        reach = np.quantile(np.abs(values), 0.99) or reach
    is_clipped = np.abs(values).max() > reach
    if panel.kind == "error":
        return Normalize(-reach, reach), "both" if is_clipped else "neither"
    low, high = values.min(), min(values.max(), reach)
    if low >= high:
        low, high = min(low, 0), max(high, 0)
    return Normalize(low, high), "max" if values.max() > high else "neither"


def _path(shape: Any) -> Path:
    """Trace a shape's rings. In normal form, a hole runs the other way round, and so is not filled."""
    import shapely

    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(shape)))
    return Path.make_compound_path(*(Path(shapely.get_coordinates(ring), closed=True) for ring in rings))
