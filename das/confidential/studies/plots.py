"""The reports' plots, as SVG in data URIs, so that a report is one file."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F3C8D", "#666666")  # colour-blind safe
_STYLE: Any = {
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.hashsalt": "das",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _panels(count: int = 1, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _uri(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _plain(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def _class_ticks(axes: Axes, boxes: dict[str, Any]) -> None:
    axes.set_xticks(range(len(boxes)), [f"{label}\n({box['areas']:,})" for label, box in boxes.items()], fontsize=8.5)
    axes.axhline(0, color="#444", linewidth=0.7, zorder=0)


@rc_context(_STYLE)
def box_plot(boxes: dict[str, dict[str, Any]], across: str, up: str) -> str:
    """`boxes` is by subject, then class."""
    figure, (axes,) = _panels()
    width = 0.8 / len(boxes)
    for number, classes in enumerate(boxes.values()):
        stats = [
            dict(zip(("whislo", "q1", "med", "q3", "whishi"), b["percentiles"].values())) for b in classes.values()
        ]
        places = np.arange(len(stats)) - 0.4 + width * (number + 0.5)
        style: dict[str, Any] = {
            "boxprops": {"facecolor": _colour(number), "linewidth": 0},
            "medianprops": {"color": "white"},
        }
        axes.bxp(stats, places, widths=0.8 * width, showfliers=False, patch_artist=True, manage_ticks=False, **style)
    _class_ticks(axes, next(iter(boxes.values())))
    axes.set(xlabel=across, ylabel=up)
    handles = [Patch(color=_colour(number)) for number in range(len(boxes))]
    figure.legend(handles, list(boxes), loc="outside upper center", ncols=4)
    return _uri(figure)


@rc_context(_STYLE)
def bias_plot(boxes: dict[str, dict[str, Any]], across: str, up: str) -> str:
    """A class of a few areas would show only chance, so it is left out if there are others."""
    figure, (axes,) = _panels()
    boxes = {name: {k: b for k, b in found.items() if b["areas"] >= 30} or found for name, found in boxes.items()}
    lines, names, drawn = [], list(boxes), list[Any]()
    for number, classes in enumerate(boxes.values()):
        lines += axes.plot([box["bias"] for box in classes.values()], "o-", color=_colour(number))
    for name, classes in boxes.items():
        unbiased = [box.get("unbiased_bias") for box in classes.values()]
        if None not in unbiased and unbiased not in drawn:
            spread = [1.645 * box["unbiased_rmse"] / box["areas"] ** 0.5 for box in classes.values()]
            places = np.arange(len(spread)) + 0.06 * (1 + len(drawn))
            lines.append(
                axes.errorbar(places, unbiased, spread, fmt="s--", color="#333", markersize=4, linewidth=0.8)[0]
            )
            names.append(f"unbiased, from the noise of {name}" if drawn else "unbiased estimates")
            drawn.append(unbiased)
    _class_ticks(axes, next(iter(boxes.values())))
    axes.set(xlabel=across, ylabel=up)
    figure.legend(lines, names, loc="outside upper center", ncols=5)
    return _uri(figure)


@rc_context(_STYLE)
def pyramid_plot(pyramids: list[dict[str, Any]]) -> str:
    figure, panels = _panels(len(pyramids), 5)
    for axes, pyramid in zip(panels, pyramids):
        ages, sides, lines = np.arange(len(pyramid["ages"])), np.array([[-1], [1]]), []
        for counts in sides * pyramid["true"]:
            axes.barh(ages, counts, 1, color="#cfd6dd")
        for number, published in enumerate(pyramid["published"].values()):
            lines.append(axes.plot((sides * published).T, ages, color=_colour(number), linewidth=1)[0])
        step = 10 if len(ages) > 30 else 1
        axes.set_yticks(ages[::step], pyramid["ages"][::step])
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, symmetric=True))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{abs(value):,.0f}"))
        title = f"{pyramid['area']}: {np.sum(pyramid['true']):,} in all"
        axes.set(title=title, xlabel=f"{pyramid['sexes'][0]} (left) and {pyramid['sexes'][1]} (right)", ylabel="age")
    figure.legend(
        [Patch(color="#cfd6dd"), *lines], ["true", *pyramids[0]["published"]], loc="outside upper center", ncols=5
    )
    return _uri(figure)


@rc_context(_STYLE)
def frontier_plot(curves: dict[str, list[dict[str, Any]]], across: str, up: str, target: float | None) -> str:
    figure, (axes,) = _panels(height=4.4)
    lines = []
    for number, points in enumerate(curves.values()):
        budget, mean, least, most = ([point[key] for point in points] for key in ("budget", "mean", "least", "most"))
        lines += axes.plot(budget, mean, "o-", color=_colour(number), markersize=4)
        axes.fill_between(budget, least, most, color=_colour(number), alpha=0.2, linewidth=0)
    if target is not None:
        lines.append(axes.axhline(target, color="#333", linestyle=":"))
    is_positive = all(point["least"] > 0 for points in curves.values() for point in points)
    axes.set(xscale="log", yscale="log" if is_positive else "linear", xlabel=across, ylabel=up)
    for axis in (axes.xaxis, axes.yaxis)[: 1 + is_positive]:
        low, high = axis.get_view_interval()
        axis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if high / low < 1000 else (1,)) if high / low > 5 else MaxNLocator(6)
        )
        _plain(axis)
    figure.legend(lines, [*curves, "target"][: len(lines)], loc="outside upper center", ncols=3)
    return _uri(figure)
