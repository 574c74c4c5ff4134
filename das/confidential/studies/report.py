"""An evaluation's report: plain sentences, then plots and tables."""

from collections.abc import Mapping
from typing import Any

from das.confidential.studies.plots import LEAST_AREAS, bias_plot, box_plot, data_uri, pyramid_plot
from das.files.pages import render
from das.model.words import a, in_words

_LEAST_SHOWN = 0.005  # with two decimals
_MEASURES = {"mae": "MAE", "rmse": "RMSE", "mape": "MAPE, %", "bias": "Bias", "outliers": "Outliers"}


def report_page(metrics: dict[str, Any], maps: Mapping[str, bytes]) -> bytes:
    """Make `report.html` from what `metrics.json` holds, and from any product's map."""
    sections = []
    for name, product in metrics["products"].items():
        drawn = plots(product)
        if maps[name]:
            drawn["map"] = data_uri(maps[name], "png")
        sections.append({**product, **_what_applies(product), "findings": findings(product), "plots": drawn})
    return render("report.html", confidential=metrics["confidential"], sections=sections)


def _what_applies(product: dict[str, Any]) -> dict[str, Any]:
    """Say which parts of a report have something to show for this product."""
    releases = list(product["releases"].values())
    kinds = list(releases[0]["areas"])
    figures = [areas for release in releases for areas in release["areas"].values()]

    def has_error(kind: str, table: str) -> bool:
        return any(release["areas"][kind]["tables"][table]["mae"] for release in releases)

    inexact = [kind for kind in kinds if has_error(kind, "total")]
    return {
        "inexact_kinds": inexact,
        "exact_kinds": [kind for kind in kinds if kind not in inexact],
        "inexact_tables": [table for table in figures[0]["tables"] if any(has_error(kind, table) for kind in kinds)],
        "has_redistricting": any("redistricting" in areas for areas in figures),
        # The bias over all of a table's cells only repeats that of the total.
        "table_measures": _measures([table for areas in figures for table in areas["tables"].values()], but="bias"),
        "group_measures": _measures([group for areas in figures for group in areas["groups"].values()], but="mae"),
        "has_bias": any(abs(areas["tables"]["total"]["bias"]) >= _LEAST_SHOWN for areas in figures),
        "has_outliers": any(areas["tables"]["total"]["outliers"] for areas in figures),
        "has_topdown": any(release["method"] == "topdown" for release in releases),
        "has_names": any("name" in miss for areas in figures for miss in areas["largest_errors"]),
    }


def _measures(errors: list[dict[str, float]], *, but: str) -> dict[str, str]:
    """Give the measures of error that are not zero throughout, with their titles."""
    return {name: title for name, title in _MEASURES.items() if name != but and any(each[name] for each in errors)}


def findings(product: dict[str, Any]) -> list[str]:
    """Sum up each release in a few sentences, from one product's metrics."""
    paragraphs = []
    for name, release in product["releases"].items():
        sentences = [
            _accuracy_sentence(product, release),
            _bias_sentence(product, release),
            _redistricting_sentence(release),
        ]
        paragraphs.append(f"{name}: {' '.join(filter(None, sentences))}")
    return paragraphs


def _accuracy_sentence(product: dict[str, Any], release: dict[str, Any]) -> str:
    """Say how far off a block is, and an area two levels above it."""
    levels = product["geolevels"]
    low_level, high_level = levels[-1], levels[max(len(levels) - 3, 0)]
    low, high = release["areas"][low_level]["tables"], release["areas"][high_level]["tables"]
    if low["total"]["mae"]:
        sentence = (
            f"on average, {a(low_level)}'s total is off by {low['total']['mae']:,.1f} {in_words(product['records'])}"
        )
        if not high["total"]["mae"]:
            return f"{sentence}."
        return f"{sentence}, and {a(high_level)}'s by {high['total']['mae']:,.1f}."
    table = list(low)[-1]
    return (
        f"every {in_words(low_level)}'s total is exact. The errors in the {table} table add up to "
        f"{low[table]['error_per_area']:,.1f} in an average {in_words(low_level)}, and "
        f"{high[table]['error_per_area']:,.1f} in {a(high_level)}."
    )


def _bias_sentence(product: dict[str, Any], release: dict[str, Any]) -> str | None:
    """Say how the smallest blocks and the largest are pushed, if there are enough small ones to tell."""
    level = product["geolevels"][-1]
    small, large = release["blocks"]["bias_under_10"], release["blocks"]["bias_largest_tenth"]
    if not small or not large or release["areas"][level]["by_size"]["0 to 9"]["areas"] < LEAST_AREAS:
        return None
    block = a(level)
    return (
        f"{block[0].upper()}{block[1:]} of under 10 {in_words(product['records'])} tends to {_gain_or_lose(small)}, "
        f"and one in the largest tenth to {_gain_or_lose(large)}."
    )


def _redistricting_sentence(release: dict[str, Any]) -> str | None:
    tests = [areas["redistricting"] for areas in release["areas"].values() if "redistricting" in areas]
    if not tests:
        return None
    passed = sum(test["passed"] for test in tests)
    tested = sum(test["tested"] for test in tests)
    return f"In {passed:,} of {tested:,} areas of 500 or more, the largest group's share is within 5 points."


def _gain_or_lose(bias: float) -> str:
    verb = "gain" if bias > 0 else "lose"
    return f"{verb} {abs(bias):,.1f}"


def plots(product: dict[str, Any]) -> dict[str, str]:
    """Draw the plots that one product's metrics have something to show in."""
    level = product["geolevels"][-1]
    blocks = {name: release["areas"][level] for name, release in product["releases"].items()}
    by_size = {name: metrics["by_own_size"] for name, metrics in blocks.items()}
    by_homogeneity = {name: metrics["by_homogeneity"] for name, metrics in blocks.items()}
    first = next(iter(blocks.values()))
    drawn = {}
    if product["pyramids"]:
        drawn["pyramids"] = pyramid_plot(product["pyramids"])
    is_exact = not any(metrics["tables"]["total"]["mae"] for metrics in blocks.values())
    if is_exact or first["areas"] < LEAST_AREAS:
        return drawn
    size = f"true {in_words(product['records'])} in the {in_words(level)} (and how many such areas)"
    error = "published total minus true"
    drawn["size"] = box_plot(by_size, across=size, up=error)
    if len(first["by_own_size"]) > 1:
        drawn["bias"] = bias_plot(by_size, across=size, up=f"mean of {error}")
    if first["groups"] and len(first["by_homogeneity"]) > 1:
        share = f"true share of the {in_words(level)}'s largest group (and how many such areas)"
        drawn["homogeneity"] = box_plot(by_homogeneity, across=share, up=error)
    return drawn
