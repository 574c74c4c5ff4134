"""The detailed tables counted from microdata with pandas, by reading their titles and labels as a person would."""

import itertools
import re

import numpy as np
import pandas as pd

RACES = ["white", "black or african american", "american indian and alaska native", "asian"]
RACES += ["native hawaiian and other pacific islander", "some other race"]
COMBINATIONS = [set(races) for size in range(1, 7) for races in itertools.combinations(RACES, size)]
SIZES = {"one race": 1, "two races": 2, "three races": 3, "four races": 4, "five races": 5, "six races": 6}
BAND_STARTS = np.array([-1, 15, 25, 35, 45, 55, 60, 65, 75, 85])  # by THHLDRAGE
OF_PERSONS = {
    "in households": "GQTYPE == 0",
    "in group quarters": "GQTYPE > 0",
    "institutionalized population": "RELSHIP == 37",
    "noninstitutionalized population": "RELSHIP == 38",
    "male": "QSEX == 1",
    "female": "QSEX == 2",
    "householder": "RELSHIP == 20",
    "living alone": "LIVE_ALONE == 1",
    "not living alone": "LIVE_ALONE == 2",
    "opposite-sex spouse": "RELSHIP == 21",
    "opposite-sex unmarried partner": "RELSHIP == 22",
    "same-sex spouse": "RELSHIP == 23",
    "same-sex unmarried partner": "RELSHIP == 24",
    "biological child": "RELSHIP == 25",
    "adopted child": "RELSHIP == 26",
    "stepchild": "RELSHIP == 27",
    "brother or sister": "RELSHIP == 28",
    "parent": "RELSHIP == 29",
    "grandchild": "RELSHIP == 30",
    "parent-in-law": "RELSHIP == 31",
    "son-in-law or daughter-in-law": "RELSHIP == 32",
    "other relatives": "RELSHIP == 33",
    "foster child": "RELSHIP == 35",
    "other nonrelatives": "RELSHIP in [34, 36]",
    "householder, spouse, or unmarried partner": "RELSHIP <= 24",
    "own child": "RELSHIP in [25, 26, 27]",
    "other children": "28 <= RELSHIP <= 36",
    "spouse or partner": "21 <= RELSHIP <= 24",
    "parent or parent-in-law": "RELSHIP in [29, 31]",
}
OF_THE_OLD = {"other relatives": "RELSHIP in [25, 26, 27, 28, 30, 32, 33]", "other nonrelatives": "34 <= RELSHIP <= 36"}
OF_UNITS = {
    "occupied": "TEN > 0",
    "vacant": "VACS > 0",
    "owned with a mortgage or a loan": "TEN == 1",
    "owned free and clear": "TEN == 2",
    "owner occupied": "TEN in [1, 2]",
    "renter occupied": "TEN in [3, 4]",
    "for rent": "VACS == 1",
    "rented, not occupied": "VACS == 2",
    "for sale only": "VACS == 3",
    "sold, not occupied": "VACS == 4",
    "for seasonal, recreational, or occasional use": "VACS == 5",
    "for migrant workers": "VACS == 6",
    "other vacant": "VACS == 7",
    "family households": "HHT in [1, 2, 3]",
    "married couple": "HHT == 1",
    "married couple family": "HHT == 1",
    "other family": "HHT in [2, 3]",
    "nonfamily households": "HHT >= 4",
    "male householder": "HHSEX == 1",
    "female householder": "HHSEX == 2",
    "male householder, no spouse present": "HHSEX == 1",
    "female householder, no spouse present": "HHSEX == 2",
    "living alone": "HHSIZE == 1",
    "not living alone": "HHSIZE > 1",
    "householder living alone": "HHSIZE == 1",
    "householder not living alone": "HHSIZE > 1",
}
# Whom a table is about, by words of its title. The first that fit hold.
UNIVERSES = {
    "^group quarters population": "GQTYPE > 0",
    "^age of grandchildren": "RELSHIP == 30 and QAGE < 18",
    "population in (households|occupied)": "GQTYPE == 0",
    "population 18 years and over": "QAGE >= 18",
    "population 65 years and over": "QAGE >= 65",
    "population under 18": "QAGE < 18",
    "population under 20": "QAGE < 20",
    "^vacancy": "VACS > 0",
    "^nonfamily": "HHT >= 4",
    "^housing units|^occupancy": "RTYPE == 2",
}


class Counter:
    """Counts one kind of record, by county."""

    def __init__(self, microdata):
        self.counties = (microdata.TABBLKST + microdata.TABBLKCOU).astype("category").cat
        self.rows, self.known = microdata.astype(int), {}
        self.is_persons = "QAGE" in microdata
        if self.is_persons:
            self.age, self.origin, self.race = (self.rows[name].to_numpy() for name in ("QAGE", "CENHISP", "CENRACE"))
        else:
            self.age = BAND_STARTS[self.rows.THHLDRAGE]
            self.origin, self.race = self.rows.THHSPAN.to_numpy(), self.rows.THHRACE.to_numpy()

    def figures(self, title, label):
        """One cell of a table, for each county."""
        title, headings = title.lower(), label.lower().split(": ")
        usual = "RTYPE > 0" if self.is_persons else "TEN > 0"
        inside = self.where(next((rule for words, rule in UNIVERSES.items() if re.search(words, title)), usual))
        if (group := re.search(r"\(([^()]*)\)$", title)) and "tallied" not in title:
            for words in group[1].split(", "):
                inside = inside & self.heading(words)
        for words in headings:
            is_special = "population 65" in title and words in OF_THE_OLD
            inside = inside & (self.where(OF_THE_OLD[words]) if is_special else self.heading(words))
        county, counties = self.counties.codes.to_numpy()[inside], len(self.counties.categories)
        if title.startswith("median"):
            return [median(self.age[inside][county == each]) for each in range(counties)]
        times = None
        if "tallied" in title and "combination" not in label:
            times = np.array([0, *map(len, COMBINATIONS)])[self.race[inside]]
        return np.bincount(county, times, minlength=counties).tolist()

    def where(self, rule):
        if rule not in self.known:
            self.known[rule] = self.rows.eval(rule).to_numpy()
        return self.known[rule]

    def heading(self, words):
        if words not in self.known:
            self.known[words] = self.read(words)
        return self.known[words]

    def read(self, words):
        rules = OF_PERSONS if self.is_persons else OF_UNITS
        if words in rules:
            return self.where(rules[words])
        if codes := re.search(r"\(([0-9, -]+)\)$", words):
            spans = [[int(end) for end in span.split("-")] for span in codes[1].split(", ")]
            types = [kind for span in spans for kind in range(span[0], span[-1] + 1)]
            return self.rows.GQTYPE.isin([997 if kind in (702, 704, 706, 903, 904) else kind for kind in types]).values
        if words in ("total", "total races tallied", "both sexes"):
            return np.ones(len(self.rows), bool)
        numbers = [int(number) for number in re.findall(r"\d+", words)]
        if "person household" in words:
            return self.where(f"HHSIZE == {numbers[0]}")
        if words.startswith("under"):
            return self.age < numbers[0]
        if numbers:
            return (numbers[0] <= self.age) & (self.age <= (999 if "over" in words else numbers[-1]))
        words = words.removeprefix("householder who is ").removesuffix(" householder").removeprefix("population of ")
        if words.endswith("hispanic or latino"):
            return self.origin == (1 if words.startswith("not") else 2)
        return np.isin(self.race, [code for code, races in enumerate(COMBINATIONS, 1) if is_named(races, words)])


def is_named(races, words):
    if words == "two or more races":
        return len(races) > 1
    if words in SIZES:
        return len(races) == SIZES[words]
    named = set(words.partition(" alone")[0].split("; "))
    assert named <= set(RACES), words
    return named <= races if "combination" in words else named == races


def median(values, width=1):
    """Spread each value's records evenly over its width, and take the point with half of them on either side."""
    if not len(values):
        return np.nan
    counts = pd.Series(values).value_counts().sort_index()
    edges = [value + width * np.arange(count + 1) / count for value, count in counts.items()]
    begins, ends = np.concatenate([each[:-1] for each in edges]), np.concatenate([each[1:] for each in edges])
    middle = (begins[len(values) // 2] + ends[(len(values) - 1) // 2]) / 2
    return np.floor(10 * middle + 0.5 + 1e-9) / 10


def differences(tables, persons, units):
    """List the cells in a folder of tables by county that are not what the microdata give."""
    counters, found = {True: Counter(persons), False: Counter(units)}, []
    for (name, title), cells in pd.read_csv(tables / "labels.csv").groupby(["table", "title"]):
        is_units = bool(re.fullmatch(r"(dhc\.)?(H(?!8)\w+|P16\D?|PCT(1|3|7|16)\D?)", name))
        counter, table = counters[not is_units], pd.read_csv(tables / f"county/{name}.csv", dtype={"area": str})
        table = table.set_index("area").loc[counter.counties.categories]
        for cell, label in zip(cells.cell, cells.label):
            if not np.array_equal(table[cell], counter.figures(title, label), equal_nan=True):
                found.append(cell)
    return found
