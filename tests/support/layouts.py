"""Files made from the Bureau's and IPUMS's layouts, by position."""


def record(length, **fields):
    """Each field is (first character, text). The rest is filler."""
    line = ["9"] * length
    for first, text in fields.values():
        line[first - 1 : first - 1 + len(text)] = text
    return "".join(line) + "\n"


def cef_person(mafid, age, relship="20", gq="   ", race="01"):
    rtype = "3" if gq.isspace() else "5"
    fields = {"a": (1, rtype), "b": (2, f"{mafid:09d}"), "c": (23, "2"), "d": (24, f"{age:03d}"), "e": (48, "1")}
    return record(91, **fields, f=(82, race), g=(86, relship), h=(88, gq))


def cef_unit(mafid, block, size, gq="   ", age="040", race="12", vacancy=None):
    fields = {"a": (1, "2" if gq.isspace() else "4"), "b": (2, f"{mafid:09d}"), "c": (18, f"{size:5d}")}
    household = {"d": (23, f"{age}1"), "e": (28, race), "f": (30, "3"), "j": (60, "1"), "k": (76, "2")}
    vacancy = vacancy or ("0" if size else "5")
    return record(76, **fields, **household, g=(33, vacancy), h=(34, gq), i=(38, f"{block:22d}"))


def cef_control(state, *counts):
    return f"{state}v0001" + "".join(f"{count:10d}" for count in counts) + "\n"


def cef_files(folder, persons=(), units=()):
    folder.mkdir()
    people = [cef_person(1, 40), cef_person(1, 17, "25", race="07"), cef_person(2, 18), cef_person(4, 70, "38", "702")]
    homes = [cef_unit(1, 501, 2), cef_unit(2, 502, 1), cef_unit(3, 502, 0), cef_unit(4, 502, 1, "702")]
    (folder / "CEF20_PER_44.txt").write_text("".join([*people, *persons]))
    (folder / "CEF20_UNIT_44.txt").write_text("".join([*homes, *units]), newline="\r\n")
    blocks = [f"{500 + n}|44|007|000101|1|100{n}|9999|59000" for n in (1, 2, 3)]
    header = "OIDTABBLK|TABBLKST|TABBLKCOU|TABTRACTCE|TABBLKGRPCE|TABBLK|AIANNHCE|PLACEFP"
    (folder / "grfc_tab20_44.txt").write_text("\n".join([header, *blocks]))
    return folder


def ipums_household(serial, state, district, gq=1, gqtype=0):
    place = {"c": (54, f"{state:02d}0010"), "d": (125, f"{district:04d}")}
    return record(159, a=(1, "H"), b=(8, f"{serial:08d}"), **place, e=(94, f"{gq}{gqtype}"))


def ipums_person(serial, age, race=1, hispanic=0):
    return record(
        273, a=(1, "P"), b=(8, f"{serial:08d}"), c=(73, f"1{age:03d}"), d=(85, str(race)), e=(89, str(hispanic))
    )
