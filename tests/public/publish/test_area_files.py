"""One plan, in every form that people have it, gives one table. A file that cannot be told is refused."""

import zipfile

import openpyxl
import pandas as pd
import pytest
import shapefile
from helpers import PERSON, UNIT

import das

BLOCKS = [
    f"09{county}{tract}{group}00{n}"
    for county, tract in (("001", "010100"), ("003", "020200"))
    for group in "12"
    for n in "012"
]
DISTRICTS = [1, 1, 1, 2, 2, 2, 10, 10, 10, 1, 1, 1]  # by block group
SIZES = range(11, 23)
TOTALS = {"1": 11 + 12 + 13 + 20 + 21 + 22, "2": 14 + 15 + 16, "10": 17 + 18 + 19}
ROWS = list(zip(BLOCKS, DISTRICTS))
VTDS = ["000011", "000012"] * 2  # by block group. They are unique only within a county.


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    places = [(block[:2], block[2:5], block[5:11], block[11:]) for block in BLOCKS]
    return das.protect(
        persons=pd.DataFrame([(*place, 0, 2, 1, 1) for place in places], columns=PERSON).assign(COUNT=SIZES),
        units=pd.DataFrame([(*place, 2, 0, 1) for place in places], columns=UNIT),
        geography=pd.DataFrame(
            {"GEOID": BLOCKS, "VTD": [code for code in VTDS for _ in range(3)], "ZONE": [1 + n // 3 for n in range(12)]}
        ),
        output=tmp_path_factory.mktemp("areas") / "out",
        rho=10**9,
    )


def lines(header, form, rows=ROWS):
    return header + "".join(form.format(*row) + "\n" for row in rows)


def totals(release, areas, **arguments):
    found = release.table("total", areas=areas, **arguments)
    return list(zip(found.area, found["count"]))


def saved(tmp_path, text):
    (tmp_path / "plan.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / "plan.txt"


def gisjoin(block):
    return f"G{block[:2]}0{block[2:5]}0{block[5:]}"


TEXTS = {
    "plain": lines("GEOID,DISTRICT\n", "{},{}"),
    "no header": lines("", "{},{}"),
    "no header, bars": lines("", "{}|{}"),
    "no header, spaces": lines("", "  {}    {}"),
    "no header, district first": lines("", "{1}\t{0}"),
    "any names": lines("id-4f2,assignment\n", "{},{}"),
    "title and semicolons": lines("Plan of 3 May;\n;\nBloc;Circonscription\n", "{};{}"),
    "quoted, UTF-16": lines('"BLOCKID"\t"DISTRICT"\r\n', '"{}"\t"{}"\r').encode("utf-16"),
    "zeros dropped": lines("GEOID20,D\n", "{},{}", [(int(block), district) for block, district in ROWS]),
    "from NumPy": lines("", "{:.18e} {:.18e}", [(int(block), district) for block, district in ROWS]),
    "floats": lines("GEOID20,D\n", "{}.0,{}.0"),
    "two spellings": lines("GEOID,D\n", "{},{}", [(b, f"{d:0{1 + 2 * (n % 2)}d}") for n, (b, d) in enumerate(ROWS)]),
    "pandas' row numbers": lines(",GEOID,D\n", "{},{},{}", [(n, *row) for n, row in enumerate(ROWS)]),
    "summary level": lines("GEO_ID,D\n", "1000000US{},{}"),
    "GISJOIN": lines("GISJOIN,D\n", "{},{}", [(gisjoin(block), district) for block, district in ROWS]),
    "in parts": lines(
        "STATEFP,COUNTYFP,TRACTCE,BLOCKCE,D\n", "9,{},{},{},{}", [(b[2:5], b[5:11], b[11:], d) for b, d in ROWS]
    ),
    "a row twice": lines("GEOID,D\n", "{},{}", ROWS + ROWS[:1]),
    "by block group": lines("GEOID,D\n", "{},{}", [(block[:12], district) for block, district in ROWS[::3]]),
    "by block group, no header": lines("", "{},{}", [(int(block[:12]), district) for block, district in ROWS[::3]]),
    "by voting district": lines(
        "COUNTYFP,VTDST20,D\n", "{},{},{}", [(b[2:5], v, d) for (b, d), v in zip(ROWS[::3], VTDS)]
    ),
    "by its GEOID": lines("GEOID20,D\n", "{},{}", [(b[:5] + v, d) for (b, d), v in zip(ROWS[::3], VTDS)]),
}


@pytest.mark.parametrize("form", TEXTS)
def test_a_plan_as_text(release, tmp_path, form):
    assert totals(release, saved(tmp_path, TEXTS[form])) == list(TOTALS.items())


def test_a_plan_as_dbf_a_workbook_or_parquet_and_each_in_a_zip(release, tmp_path):
    with (tmp_path / "plan.dbf").open("wb") as file, shapefile.Writer(dbf=file) as table:
        table.field("BLOCK", "C", 15)
        table.field("DISTRICT", "N", 4)
        for row in ROWS:
            table.record(*row)
    book = openpyxl.Workbook()
    for row in [["A plan"], ["Block", "District"], *([int(block), district] for block, district in ROWS)]:
        book.active.append(row)
    book.save(tmp_path / "plan.xlsx")
    pd.DataFrame(ROWS, columns=["b", "d"]).to_parquet(tmp_path / "plan.parquet")
    saved(tmp_path, TEXTS["no header"])
    for name in ("plan.dbf", "plan.xlsx", "plan.parquet", "plan.txt"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.write(tmp_path / name, f"export/{name}")
        assert totals(release, tmp_path / name) == totals(release, tmp_path / f"{name}.zip") == list(TOTALS.items())


def test_a_plan_by_tract_and_districts_with_words_sort_as_numbers(release):
    plan = pd.DataFrame({"tract": ["09001010100", "09003020200"], "ward": ["Ward 10", "Ward 9"]})
    assert totals(release, plan) == [("Ward 9", sum(SIZES[6:])), ("Ward 10", sum(SIZES[:6]))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines("GEOID,D\n", "{},{}", [(BLOCKS[0][:-2] + "77", 1), *ROWS[1:]]), "another census's blocks"),
        (lines("GEOID,D\n", "44{},{}", [(block[2:], district) for block, district in ROWS]), "lists no block"),
        (lines("GEOID,D\n", "{},{}", [*ROWS, (BLOCKS[0], 2)]), "assigned to two areas"),
        (lines("GEOID,D\n", "9.00101E+13,{1}"), "scientific notation"),
        (lines("VTD,D\n", "{},1", [[code] for code in VTDS[:2]]), "more than one of those"),
        (lines("NAME,D\n", "x,{1}"), "no column that says where"),
        (TEXTS["by block group"].replace("090010101001", "#REF!"), "'#REF!' is no block group's code"),
        ("GEOID,D\n", "no rows"),
    ],
)
def test_a_file_that_would_mislead_is_refused_with_the_cause(release, tmp_path, text, message):
    with pytest.raises(das.BadInput, match=message):
        release.table(areas=saved(tmp_path, text))


def test_two_columns_of_blocks_need_the_users_word(release):
    plan = pd.DataFrame({"old": BLOCKS[::-1], "new": BLOCKS, "D": DISTRICTS})
    with pytest.raises(das.BadInput, match=r"areas\.id=old, or areas\.id=new"):
        release.table(areas=plan)
    assert totals(release, plan, id="new") == list(TOTALS.items())


def test_a_plan_for_more_ground_or_with_blanks_is_taken_with_a_warning(release, tmp_path):
    with pytest.warns(das.DasWarning, match="1 of the 13 rows"):
        assert dict(totals(release, saved(tmp_path, TEXTS["plain"] + "440070001011000,2\n"))) == TOTALS
    with pytest.warns(das.DasWarning, match="11 persons"):
        found = totals(release, pd.DataFrame({"GEOID": BLOCKS, "D": [None, *DISTRICTS[1:]]}))
    assert dict(found) == TOTALS | {"1": TOTALS["1"] - 11}


def test_a_citys_plan_may_list_empty_blocks_that_the_release_does_not(tmp_path):
    blocks = [f"09001{tract}00100{block}" for tract in ("0101", "0102") for block in "01"]
    given = {
        "persons": pd.DataFrame([[0, 2, 1, 1]] * 4, columns=PERSON[4:]),
        "units": pd.DataFrame([[2, 0, 1]] * 4, columns=UNIT[4:]),
    }
    given = {name: rows.assign(GEOID=blocks) for name, rows in (given | {"geography": pd.DataFrame()}).items()}
    release = das.protect(**given, output=tmp_path / "out", rho=10**9)
    with pytest.warns(das.DasWarning, match="2 persons|1 of the 3 rows"):
        assert totals(release, dict.fromkeys([*blocks[:2], "090010101001009"], 1)) == [("1", 2)]


def test_a_series_a_dict_and_merged_cells(release, tmp_path):
    pd.DataFrame(ROWS, columns=["GEOID", "D"]).set_index(["D", "GEOID"]).assign(x=None).to_excel(tmp_path / "plan.xlsx")
    for areas in (dict(ROWS), pd.Series(dict(ROWS)), tmp_path / "plan.xlsx"):
        assert totals(release, areas) == list(TOTALS.items())


def test_short_codes_that_fit_a_column_of_another_name_need_the_users_word(release):
    plan = pd.DataFrame({"precinct": [1, 2, 3, 4], "ward": DISTRICTS[::3]})
    with pytest.raises(das.BadInput, match="may be chance"):
        release.table(areas=plan)
    assert (
        totals(release, plan, id="precinct")
        == totals(release, plan.rename(columns={"precinct": "ZONE"}))
        == list(TOTALS.items())
    )
