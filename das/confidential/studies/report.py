"""An evaluation's report: plain sentences, then plots and tables."""

from typing import Any

from das.confidential.studies.plots import bias_plot, box_plot, pyramid_plot
from das.files.pages import render


def report_page(metrics: dict[str, Any]) -> bytes:
    sections = [{**found, "findings": findings(found), "plots": plots(found)} for found in metrics["products"].values()]
    return render("report.html", confidential=metrics["confidential"], sections=sections)


def findings(found: dict[str, Any]) -> list[str]:
    """A few sentences for each release."""
    levels, records, said = found["geolevels"], found["records"], []
    lowest, middle = (level.replace("_", " ") for level in (levels[-1], levels[max(len(levels) - 3, 0)]))
    for name, release in found["releases"].items():
        areas, blocks = release["areas"], release["blocks"]
        low, high = (areas[level]["tables"] for level in (levels[-1], levels[max(len(levels) - 3, 0)]))
        if low["total"]["mae"]:
            text = (
                f"{name}: on average, a {lowest}'s total is off by {low['total']['mae']:,.1f} {records}, and a "
                f"{middle}'s by {high['total']['mae']:,.1f}."
            )
        else:
            table = list(low)[-1]
            text = (
                f"{name}: every {lowest}'s total is exact. The errors in the {table} table add up to "
                f"{low[table]['error_per_area']:,.1f} in an average {lowest}, and {high[table]['error_per_area']:,.1f} "
                f"in a {middle}."
            )
        if blocks["bias_under_10"] and blocks["bias_largest_tenth"]:
            small, large = (_moved(blocks[key]) for key in ("bias_under_10", "bias_largest_tenth"))
            text += f" A {lowest} of under 10 {records} tends to {small}, and one in the largest tenth to {large}."
        tests = [each["redistricting"] for each in areas.values() if "redistricting" in each]
        if tests:
            passed, tested = (sum(test[key] for test in tests) for key in ("passed", "tested"))
            text += f" In {passed:,} of {tested:,} areas of 500 or more, the largest group's share is within 5 points."
        said.append(text)
    return said


def _moved(bias: float) -> str:
    return f"{'gain' if bias > 0 else 'lose'} {abs(bias):,.1f}"


def plots(found: dict[str, Any]) -> dict[str, str]:
    level, records = found["geolevels"][-1], found["records"]
    sizes, shares = (
        {name: r["areas"][level][key] for name, r in found["releases"].items()} for key in ("by_size", "by_homogeneity")
    )
    drawn = {"pyramids": pyramid_plot(found["pyramids"])} if found["pyramids"] else {}
    if any(box["mae"] for boxes in sizes.values() for box in boxes.values()):
        across = f"true {records} in the {level} (and how many such areas)"
        up = "published total minus true"
        drawn |= {"size": box_plot(sizes, across, up), "bias": bias_plot(sizes, across, f"mean of {up}")}
        if all(shares.values()):
            drawn["homogeneity"] = box_plot(
                shares, f"true share of the {level}'s largest group (and how many such areas)", up
            )
    return drawn
