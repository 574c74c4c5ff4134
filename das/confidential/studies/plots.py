"""The reports' plots, as SVG in data URIs, so that a report is one file."""

import base64
import io
import textwrap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from das.model.intervals import Z_90

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F3C8D", "#666666")  # colour-blind safe
_TRUE_COLOUR = "#cfd6dd"
_BOX_PARTS = ("whislo", "q1", "med", "q3", "whishi")  # Matplotlib's names for the five percentiles
_BOXES_WIDTH = 0.8  # of all the subjects' boxes in one class, where classes are 1 apart
LEAST_AREAS = 10  # the spread or the mean of fewer areas' errors would show only chance
_STYLE: Any = {
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.hashsalt": "das",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
Boxes = dict[str, dict[str, Any]]  # one subject's figures, by class of areas


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _panels(count: int = 1, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return data_uri(image.getvalue(), "svg+xml")


def data_uri(image: bytes, kind: str) -> str:
    """Put an image, of a kind such as "png", in a URI."""
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _legend(figure: Figure, handles: list[Artist], names: list[str], columns: int) -> None:
    figure.legend(handles, names, loc="outside upper center", ncols=columns)


def _label_classes(axes: Axes, subjects: dict[str, Boxes], across: str, up: str) -> None:
    """Label the axes of a plot of errors by class. The classes are of the truth, so every subject has the same."""
    boxes = next(iter(subjects.values()))
    axes.set_xticks(range(len(boxes)), [f"{label}\n({box['areas']:,})" for label, box in boxes.items()], fontsize=8.5)
    axes.axhline(0, color="#444", linewidth=0.7, zorder=0)
    axes.set(xlabel=across, ylabel=up)


@rc_context(_STYLE)
def box_plot(subjects: dict[str, Boxes], across: str, up: str) -> str:
    """Plot the spread of each subject's errors in each class of areas. `across` and `up` label the axes."""
    figure, (axes,) = _panels()
    width = _BOXES_WIDTH / len(subjects)
    for number, boxes in enumerate(subjects.values()):
        axes.bxp(
            [dict(zip(_BOX_PARTS, box["percentiles"].values())) for box in boxes.values()],
            positions=np.arange(len(boxes)) - _BOXES_WIDTH / 2 + width * (number + 0.5),
            widths=0.8 * width,
            showfliers=False,
            patch_artist=True,
            manage_ticks=False,
            boxprops={"facecolor": _colour(number), "linewidth": 0},
            medianprops={"color": "white"},
        )
    _label_classes(axes, subjects, across, up)
    _legend(figure, [Patch(color=_colour(number)) for number in range(len(subjects))], list(subjects), columns=4)
    return _uri(figure)


@rc_context(_STYLE)
def bias_plot(subjects: dict[str, Boxes], across: str, up: str) -> str:
    """Plot each subject's mean error in each class of areas, beside that of its unbiased estimates."""
    figure, (axes,) = _panels()
    subjects = {name: _large_classes(boxes) for name, boxes in subjects.items()}
    lines: list[Artist] = []
    names = list(subjects)
    for number, boxes in enumerate(subjects.values()):
        lines += axes.plot([box["bias"] for box in boxes.values()], "o-", color=_colour(number))

    drawn: list[Any] = []  # releases of the same measurements share a line
    for name, boxes in subjects.items():
        unbiased = [box.get("unbiased_bias") for box in boxes.values()]
        if None in unbiased or unbiased in drawn:
            continue
        names.append(f"unbiased, from the noise of {name}" if drawn else "unbiased estimates")
        drawn.append(unbiased)
        margins = [Z_90 * box["unbiased_rmse"] / box["areas"] ** 0.5 for box in boxes.values()]
        places = np.arange(len(boxes)) + 0.06 * len(drawn)  # a little aside, so that the bars do not hide each other
        bars = axes.errorbar(places, drawn[-1], yerr=margins, fmt="s--", color="#333", markersize=4, linewidth=0.8)
        lines.append(bars.lines[0])
    _label_classes(axes, subjects, across, up)
    _legend(figure, lines, names, columns=5)
    return _uri(figure)


def _large_classes(boxes: Boxes) -> Boxes:
    """Leave out the classes of few areas, unless there are no others."""
    return {label: box for label, box in boxes.items() if box["areas"] >= LEAST_AREAS} or boxes


@rc_context(_STYLE)
def pyramid_plot(pyramids: list[dict[str, Any]]) -> str:
    """Plot some areas' true and published counts by sex and age, side by side."""
    figure, panels = _panels(len(pyramids), height=5)
    lines = [_draw_pyramid(axes, pyramid) for axes, pyramid in zip(panels, pyramids)]
    _legend(figure, [Patch(color=_TRUE_COLOUR), *lines[-1]], ["true", *pyramids[0]["published"]], columns=5)
    return _uri(figure)


def _draw_pyramid(axes: Axes, pyramid: dict[str, Any]) -> list[Artist]:
    """Draw one area. Returns a line of each subject's, for the legend."""
    ages = np.arange(len(pyramid["ages"]))
    sides = np.array([[-1], [1]])  # by sex
    for counts in sides * pyramid["true"]:
        axes.barh(ages, counts, height=1, color=_TRUE_COLOUR)
    lines: list[Artist] = []
    for number, published in enumerate(pyramid["published"].values()):
        left, _ = axes.plot((sides * published).T, ages, color=_colour(number), linewidth=1)
        lines.append(left)
    step = 10 if len(ages) > 30 else 1
    axes.set_yticks(ages[::step], pyramid["ages"][::step])
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, symmetric=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{abs(value):,.0f}"))
    area = f"{pyramid['name']} ({pyramid['area']})" if pyramid["name"] else pyramid["area"]
    title = textwrap.fill(f"{area}: {np.sum(pyramid['true']):,} in all", 48)
    axes.set(title=title, xlabel=f"{pyramid['sexes'][0]} (left) and {pyramid['sexes'][1]} (right)", ylabel="age")
    return lines


@rc_context(_STYLE)
def frontier_plot(curves: dict[str, list[dict[str, Any]]], across: str, up: str, target: float | None) -> str:
    """Plot each curve's mean error against the budget, with its range and any target."""
    figure, (axes,) = _panels(height=4.4)
    lines: list[Artist] = []
    names = list(curves)
    for number, points in enumerate(curves.values()):
        budgets = [point["budget"] for point in points]
        least = [point["least"] for point in points]
        most = [point["most"] for point in points]
        lines += axes.plot(budgets, [point["mean"] for point in points], "o-", color=_colour(number), markersize=4)
        axes.fill_between(budgets, least, most, color=_colour(number), alpha=0.2, linewidth=0)
    if target is not None:
        lines.append(axes.axhline(target, color="#333", linestyle=":"))
        names.append("target")
    is_positive = all(point["least"] > 0 for points in curves.values() for point in points)
    axes.set(xscale="log", yscale="log" if is_positive else "linear", xlabel=across, ylabel=up)
    _tick_log_axis(axes.xaxis)
    if is_positive:
        _tick_log_axis(axes.yaxis)
    _legend(figure, lines, names, columns=3)
    return _uri(figure)


def _tick_log_axis(axis: Axis) -> None:
    """Mark a logarithmic axis with plain numbers, as many as suit its range."""
    low, high = axis.get_view_interval()
    if high / low <= 5:
        axis.set_major_locator(MaxNLocator(6))
    elif high / low < 1000:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    else:
        axis.set_major_locator(LogLocator(subs=(1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
