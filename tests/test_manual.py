"""The manual's links lead somewhere, and its examples run, one after another, as a reader would run them."""

import os
import re
import subprocess
import sys

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import BIN, ROOT

# A page's examples may use what those before it have made.
PAGES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("tutorial", "products", "census", "groups", "households", "tables", "areas")),
    *(f"docs/{name}.md" for name in ("margins", "python", "formats", "decisions", "production", "emr", "privacy")),
    *(f"docs/{name}.md" for name in ("accuracy", "performance", "commands", "files", "glossary", "method")),
    "docs/architecture.md",
]
NEEDS_MORE = ("make setup", "aws ", "--stack das")  # an installation, or an account


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_page_is_listed_and_every_link_leads_somewhere():
    assert sorted(PAGES[1:]) == sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))
    assert [name for name in PAGES[1:] if f"({name}" not in (ROOT / "README.md").read_text()] == []
    broken = []
    for page in (ROOT / name for name in PAGES):
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def write_shapes(folder):
    """Stand in for the boundaries that a reader would download."""
    geoids = pd.read_parquet(folder / "IN/geography.parquet").GEOID
    x, y = np.divmod(np.arange(len(geoids)), 40)
    shapes = geopandas.GeoDataFrame({"GEOID": geoids}, geometry=shapely.box(x, y, x + 1, y + 1), crs=3857)
    shapes.to_file(folder / "blocks.shp.zip")
    (folder / "blocks.shp.zip").rename(folder / "blocks.zip")


@pytest.mark.long
@pytest.mark.spark
def test_every_example_runs(tmp_path):
    for name in ("deploy", "jobs"):
        (tmp_path / name).symlink_to(ROOT / name)
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    for page in PAGES:
        for language, file, text in re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M):
            if file:
                (tmp_path / file).parent.mkdir(exist_ok=True)
                (tmp_path / file).write_text(text)
            if language not in ("sh", "python") or any(words in text for words in NEEDS_MORE):
                continue
            if "blocks.zip" in text:
                write_shapes(tmp_path)
            command = ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", f"import das\n{text}"]
            done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{page}:\n{text}\n{done.stderr[-2000:]}"
