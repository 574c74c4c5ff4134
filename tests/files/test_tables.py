"""Tables as people and spreadsheets save them are read rightly, or refused with the cause and the remedy."""

import codecs
import gzip
import logging
import random

import pyarrow as pa
import pytest

from das.errors import BadInput
from das.files import lines, text
from das.files.marks import is_marked
from das.files.places import folder_at
from das.files.rows import cut, field_batches, line_batches
from das.files.tables import open_table

COLUMNS = ["GEOID", "NAME"]
NAMES = [
    "Doña Ana",
    "Mayagüez",
    "Río Grande",
    "SÃO JOÃO",
    "Île-d\u2019Orléans",
    "Åre",
    "ÉÉÉ",
    "JOSÉ",
    "Ñ",
    "€5",
    "é北😀",
    "7",
    "",
]
TITLES = ["", "", "Año 2020 — áreas\n", "\n\n", ";;;;\n", "# coding: cp437\n", "É\n", "人口普查\n", "*=" * 60 + "\n"]
ENCODINGS = {  # the byte-order mark, and the codec
    "utf-8": (b"", "utf-8"),
    "utf-8 with a mark": (codecs.BOM_UTF8, "utf-8"),
    "utf-16-le": (b"", "utf-16-le"),
    "utf-16-be": (b"", "utf-16-be"),
    "utf-16-le with a mark": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "utf-16-be with a mark": (codecs.BOM_UTF16_BE, "utf-16-be"),
    "utf-32-le with a mark": (codecs.BOM_UTF32_LE, "utf-32-le"),
    "utf-32-be with a mark": (codecs.BOM_UTF32_BE, "utf-32-be"),
    "cp1252": (b"", "cp1252"),
    "latin-1": (b"", "latin-1"),
}


def encoded(content, encoding):
    mark, codec = ENCODINGS[encoding]
    return mark + content.encode(codec, errors="replace")


def saved(folder, data):
    (folder / "t.csv").write_bytes(data)
    return folder_at(str(folder)), "t.csv"


def rows_of(folder, data):
    table = open_table(*saved(folder, data), COLUMNS)
    batches = [batch for split in table.splits() for batch in split.batches(COLUMNS)]
    return [list(row.values()) for batch in batches for row in batch.to_pylist()]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_small_files_are_read_however_they_are_saved(tmp_path, encoding):
    rng = random.Random(0)
    codec = ENCODINGS[encoding][1]
    for _ in range(60):
        names = [rng.choice(NAMES).encode(codec, "replace").decode(codec) for _ in range(rng.choice([1, 2, 5, 40]))]
        rows = [[str(rng.randrange(10 ** rng.choice([2, 15]))), name] for name in names]
        delimiter, quote = rng.choice(",;\t|"), rng.choice(["", '"'])
        written = [delimiter.join(quote + cell + quote for cell in row) for row in [["geoid", "Name"], *rows]]
        written.insert(rng.randint(1, len(written)), rng.choice(["", delimiter, " "]))
        content = rng.choice(TITLES) + "\n".join(written) + rng.choice(["", "\n"])
        data = encoded(content.replace("\n", rng.choice(["\n", "\r\n", "\r", "\r\r\n"])), encoding)
        assert rows_of(tmp_path, rng.choice([data, gzip.compress(data, mtime=0)])) == rows, content


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_first_accent_far_down_is_read_in_pieces(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(lines, "SPAN_BYTES", 100_000)
    rows = [[str(number), "Kent"] for number in range(30_000)] + [["1", "Cañon"]]
    content = "GEOID,NAME\n" + "\n".join(map(",".join, rows))
    assert rows_of(tmp_path, encoded(content, encoding)) == rows
    assert rows_of(tmp_path, encoded("Año\n" + content, encoding)) == rows


@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if name.startswith("utf")])
def test_a_sample_that_ends_inside_a_character_changes_nothing(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text, "_SEARCHED_BYTES", text._PIECE_BYTES)
    for padding in range(4):
        rows = [["1" * (padding + 1), "x"]] + [["1", "é北京é北"]] * 3000
        content = "GEOID,NAME\n" + "\n".join(map(",".join, rows))
        assert rows_of(tmp_path, encoded(content, encoding)) == rows


@pytest.mark.parametrize(
    "data",
    [
        "GEOID,NAME\n777,Mayagüez\n".encode("mac-roman"),
        "GEOID,NAME\n777,Doña Ana\n".encode("cp850"),
        "GEOID,NAME\n777,Zürich\n".encode("cp437"),
        "GEOID,NAME\n777,Москва\n".encode("cp1251"),
        "GEOID,NAME\n777,Doña Ana\n".encode() + "2,Cañon\n".encode("cp1252"),
        codecs.BOM_UTF8 + "GEOID,NAME\n777,Cañon\n".encode("cp1252"),
    ],
)
def test_another_encoding_is_refused_and_not_quoted(tmp_path, caplog, capfd, data):
    with caplog.at_level(logging.DEBUG), pytest.raises(BadInput, match=r"encodings .* Save it again as UTF-8") as error:
        rows_of(tmp_path, data)
    assert "777" not in (str(error.value) + "".join([*caplog.messages, *capfd.readouterr()])).replace(str(tmp_path), "")


@pytest.mark.parametrize(("first", "late"), [(b"Kent", b"Ca\xf1on"), (b"Ca\xf1on", b"\x81")])
def test_another_encoding_beyond_the_search_is_refused(tmp_path, monkeypatch, first, late):
    monkeypatch.setattr(text, "_SEARCHED_BYTES", text._PIECE_BYTES)
    with pytest.raises(BadInput, match="Save it again as UTF-8"):
        rows_of(tmp_path, b"GEOID,NAME\n1," + first + b"\n" + b"1,Kent\n" * 400_000 + b"2," + late)


def test_a_column_that_is_not_read_may_be_in_any_encoding(tmp_path):
    assert rows_of(tmp_path, "GEOID,NAME,NOTE\n1,Kent,Zürich\n".encode("cp437")) == [["1", "Kent"]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (codecs.BOM_UTF8, "is empty"),
        (codecs.BOM_UTF16_LE, "is empty"),
        (b"PK\x03\x04" + bytes(50), "is a workbook"),
        (gzip.compress(b"GEOID,NAME\n1,Kent\n", mtime=0)[:-9], "cut short"),
        ("GEOID,NAME\n777,Cañon\n".encode("utf-16")[:-1], "cut short"),
        (b"1,Kent\nGEOID,NAME\n2,Kent\n", "records above its header"),
        (b"GEOID,NAME\n1,Kent\nSource: a survey\n", "more or fewer cells"),
        (b'GEOID,NAME\n1,"Kent\n2,Kent\n', "quotation mark that is not closed"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(tmp_path, data, message):
    with pytest.raises(BadInput, match=message):
        rows_of(tmp_path, data)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("span_bytes", [10, 1000])
def test_fixed_width_lines_are_read_however_they_are_saved(tmp_path, monkeypatch, encoding, span_bytes):
    monkeypatch.setattr(lines, "SPAN_BYTES", span_bytes)
    file = text.file_of_codes(*saved(tmp_path, encoded('01 Doña\r\n\r\n  \r\n02 "a,b\r\n03\x1a', encoding)))
    batches = [batch for span in lines.spans_of(file) for batch in line_batches(file, span)]
    assert cut(file, pa.concat_arrays(batches), {"code": (1, 3)})["code"].to_pylist() == ["01 ", "02 ", "03"]


def test_a_latin1_name_moves_no_field_however_late_it_comes(tmp_path):
    data = b"Kent |01\n" * 5000 + "Cañon|02\n".encode("latin-1")
    for order in (data, data[-9:] + data[:-9]):
        file = text.file_of_codes(*saved(tmp_path, order))
        fixed = cut(file, pa.concat_arrays(line_batches(file)), {"code": (7, 8)})["code"]
        delimited = pa.Table.from_batches(field_batches(file, "|", 2, {2: pa.string()})).column(0)
        assert sorted(fixed.to_pylist()) == sorted(delimited.to_pylist()) == ["01"] * 5000 + ["02"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_mark_is_found_in_every_encoding(tmp_path, encoding):
    content = "GEOID,NAME\n" + "1,Cañon\n" * 20_000
    assert not is_marked(*saved(tmp_path, encoded(content, encoding)), throughout=True)
    assert is_marked(*saved(tmp_path, encoded("# NOT PRIVATE: a test seed\n" + content, encoding)))
    assert is_marked(*saved(tmp_path, encoded(content + "2,das: NOT PRIVATE\n", encoding)), throughout=True)
