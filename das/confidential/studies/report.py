"""An evaluation's report: plain sentences, then plots and tables."""

from typing import Any

from das.confidential.studies.plots import bias_plot, box_plot, pyramid_plot
from das.files.pages import render


def report_page(metrics: dict[str, Any]) -> bytes:
    """Make `report.html` from what `metrics.json` holds."""
    sections = [
        {**product, "findings": findings(product), "plots": plots(product)} for product in metrics["products"].values()
    ]
    return render("report.html", confidential=metrics["confidential"], sections=sections)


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
    block, area = _in_words(low_level), _in_words(high_level)
    if low["total"]["mae"]:
        return (
            f"on average, a {block}'s total is off by {low['total']['mae']:,.1f} {product['records']}, and a "
            f"{area}'s by {high['total']['mae']:,.1f}."
        )
    table = list(low)[-1]
    return (
        f"every {block}'s total is exact. The errors in the {table} table add up to "
        f"{low[table]['error_per_area']:,.1f} in an average {block}, and {high[table]['error_per_area']:,.1f} "
        f"in a {area}."
    )


def _bias_sentence(product: dict[str, Any], release: dict[str, Any]) -> str | None:
    small, large = release["blocks"]["bias_under_10"], release["blocks"]["bias_largest_tenth"]
    if not small or not large:
        return None
    return (
        f"A {_in_words(product['geolevels'][-1])} of under 10 {product['records']} tends to {_gain_or_lose(small)}, "
        f"and one in the largest tenth to {_gain_or_lose(large)}."
    )


def _redistricting_sentence(release: dict[str, Any]) -> str | None:
    tests = [areas["redistricting"] for areas in release["areas"].values() if "redistricting" in areas]
    if not tests:
        return None
    passed = sum(test["passed"] for test in tests)
    tested = sum(test["tested"] for test in tests)
    return f"In {passed:,} of {tested:,} areas of 500 or more, the largest group's share is within 5 points."


def _in_words(level: str) -> str:
    return level.replace("_", " ")


def _gain_or_lose(bias: float) -> str:
    verb = "gain" if bias > 0 else "lose"
    return f"{verb} {abs(bias):,.1f}"


def plots(product: dict[str, Any]) -> dict[str, str]:
    """Draw the plots that one product's metrics have something to show in."""
    level = product["geolevels"][-1]
    blocks = {name: release["areas"][level] for name, release in product["releases"].items()}
    by_size = {name: metrics["by_size"] for name, metrics in blocks.items()}
    by_homogeneity = {name: metrics["by_homogeneity"] for name, metrics in blocks.items()}
    drawn = {}
    if product["pyramids"]:
        drawn["pyramids"] = pyramid_plot(product["pyramids"])
    if not any(box["mae"] for boxes in by_size.values() for box in boxes.values()):  # every total is exact
        return drawn
    size = f"true {product['records']} in the {level} (and how many such areas)"
    error = "published total minus true"
    drawn["size"] = box_plot(by_size, across=size, up=error)
    drawn["bias"] = bias_plot(by_size, across=size, up=f"mean of {error}")
    if all(by_homogeneity.values()):
        share = f"true share of the {level}'s largest group (and how many such areas)"
        drawn["homogeneity"] = box_plot(by_homogeneity, across=share, up=error)
    return drawn
