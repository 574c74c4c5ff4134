"""A tiny product of overlapping groups: who speaks which languages, and where they were born."""

import copy

import pandas as pd
import yaml
from helpers import write_input

from das.model.product_yaml import parse_product


def _twins(name, tier, codes, **more):
    both = {"trait": "language", "tier": tier, "codes": codes, **more}
    return {f"{name}_any": both, f"{name}_only": both | {"alone": "true"}}


LANGUAGES = {
    "name": "languages",
    "geography": {"columns": ["TOWN", "STREET"], "levels": {"nation": "0", "town": "TOWN", "street": "STREET"}},
    "attributes": {"sex": {"column": "SEX", "codes": ["F", "M"]}, "age": {"column": "AGE", "codes": "1..3"}},
    "recodes": {"adult": {"of": "age", "groups": {"no": "1", "yes": "2..3"}}},
    "groups": {
        "traits": {"language": ["LANG1", "LANG2", "LANG3"], "birthplace": "BORN"},
        "codes": ["a", "b", "c", "d", "e", "here", "away"],
        "list": {
            **_twins("a", "fine", ["a"]),
            **_twins("b", "fine", ["b"]),
            **_twins("c", "fine", ["c"], rare="true"),
            **_twins("ab", "broad", ["a", "b"]),
            **_twins("bc", "broad", ["b", "c"]),  # which overlaps that one
            **_twins("d", "broad", ["d"]),
            "abroad": {"trait": "birthplace", "tier": "fine", "codes": ["away"]},
            "not_local": {"trait": "birthplace", "tier": "broad", "codes": ["away"]},
        },
        "leave_out": {"VISITOR": "1"},
        "areas": {"parish": {"column": "PARISH", "nowhere": "0"}},
        "tables": [{"adults": "adult", "ages": "age"}, {"sexes": "sex"}],
        "thresholds": ["50", "100"],
    },
    "budget": {
        "rho": "3",
        "tiers": {
            "fine": {"nation": "1/4", "town": "1/5", "parish": "1/20"},
            "broad": {"nation": "1/3", "town": "1/6"},
        },
        "first_stage": {"nation": "1/10", "town": "1/4", "parish": "1/2"},
    },
}
GEOGRAPHY = pd.DataFrame({"TOWN": ["N", "N", "S"], "STREET": ["1", "2", "1"], "PARISH": ["P", "0", "P"]})


def document(**groups):
    """The product, with some keys of `groups` replaced."""
    found = copy.deepcopy(LANGUAGES)
    found["groups"] |= groups
    return found


def product(**groups):
    return parse_product(document(**groups), "languages")


def speakers(town="N", street="1", languages="a", born="here", sex="F", age="2", visitor="0", count=1):
    codes = dict(zip(("LANG1", "LANG2", "LANG3"), [*languages, "", ""]))
    own = {"BORN": born, "SEX": sex, "AGE": age, "VISITOR": visitor, "COUNT": count}
    return {"TOWN": town, "STREET": street, **codes, **own}


def write(folder, persons, geography=GEOGRAPHY, yaml_document=None):
    """Write an input and the product, and give the keys of a run."""
    write_input(folder / "in", {"persons": pd.DataFrame(persons), "geography": geography}, "csv")
    (folder / "languages.yaml").write_text(yaml.safe_dump(yaml_document or LANGUAGES, sort_keys=False))
    return {"product": folder / "languages.yaml", "input": folder / "in", "output": folder / "out"}
