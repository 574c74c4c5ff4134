"""Codes that the U.S. Census Bureau's files share."""

import itertools

from das.model.hierarchy import Hierarchy

HIERARCHY = Hierarchy(
    columns=("TABBLKST", "TABBLKCOU", "TABTRACTCE", "TABBLK"),
    widths=(2, 3, 6, 4),
    levels=("us", "state", "county", "tract", "block_group", "block"),
    cuts=(0, 2, 5, 11, 12, 15),
    root="US",
)
# How many areas each level has.
US_AREAS = {"us": 1, "state": 51, "county": 3143, "tract": 84_414, "block_group": 239_780, "block": 5_892_698}
RACES = (
    "White",
    "Black or African American",
    "American Indian and Alaska Native",
    "Asian",
    "Native Hawaiian and Other Pacific Islander",
    "Some Other Race",
)
COMBINATIONS = [races for size in range(1, 7) for races in itertools.combinations(range(6), size)]  # in CENRACE order
AREA_WIDTHS = {"PLACE": 5, "COUSUB": 5, "AIANHH": 4, "SDUNI": 5, "SDELM": 5, "SDSEC": 5}  # in every census
NOWHERE = {"PLACE": "99999", "AIANHH": "9999", "SDUNI": "99999", "SDELM": "99999", "SDSEC": "99999"}
# The usual area columns, and the level within which each one's codes are unique.
AREA_LEVELS = {"PLACE": "state", "COUSUB": "county", "AIANHH": None, "SDUNI": "state"}
AREA_LEVELS |= dict.fromkeys(("SLDU", "SLDL", "SLDU18", "SLDL18"), "state")
# For a user's file by one of these areas: the level within which its codes are unique, and their width in its GEOID.
AREA_GEOIDS = {"PLACE": ("state", 5), "COUSUB": ("county", 5), "VTD": ("county", 6), "CD": ("state", 2)}
AREA_GEOIDS |= dict.fromkeys(("SLDU", "SLDL"), ("state", 3)) | dict.fromkeys(("SDUNI", "SDELM", "SDSEC"), ("state", 5))
PART_NAMES = ("STATE", "COUNTY", "TRACT", "BLOCK")  # what shapefiles and extracts call the hierarchy's columns
FIELD_WIDTHS = {"CENRACE": 2, "THHRACE": 2, "RELSHIP": 2, "GQTYPE": 3}  # the others have no leading zeros
HOUSEHOLDER_AGES = (15, 25, 35, 45, 55, 60, 65, 75, 85)  # where each band begins
GQ_TYPES = (
    *(101, 102, 103, 104, 105, 106, 201, 202, 203, 301, 401, 402, 403, 404, 405, 501, 601, 602),
    *(701, 801, 802, 900, 901, 997),
)
MERGED_GQ_TYPES = (702, 704, 706, 903, 904)  # published as 997
# Postal codes in order of FIPS code, from 01. A dot is a code that no state has.
_POSTAL = (
    "AL AK . AZ AR CA . CO CT DE DC FL GA . HI ID IL IN IA KS KY LA ME MD MA MI MN MS MO MT NE NV NH NJ NM NY NC ND OH "
    "OK OR PA . RI SC SD TN TX UT VT VA . WA WV WI WY"
)
POSTAL_CODES = {f"{n:02d}": code for n, code in enumerate(_POSTAL.split(), 1) if code != "."} | {"72": "PR"}

# The 2020 legacy summary files: the fields of the geography file, counted from 1, and the tables of each segment.
GEO_FIELDS = 97
GEO_KEYS = {"SUMLEV": 3, "LOGRECNO": 8, "STATE": 13, "COUNTY": 15, "TRACT": 33, "BLOCK": 35}
GEO_AREAS = {"COUSUB": 18, "PLACE": 30, "AIANHH": 36, "CD116": 63, "SLDU18": 68, "SLDL18": 73, "VTD": 78}
GEO_AREAS |= {"SDELM": 81, "SDSEC": 82, "SDUNI": 83, "AREALAND": 85}
SEGMENTS = (("P1", "P2"), ("P3", "P4", "H1"), ("P5",))


def is_census(hierarchy: Hierarchy) -> bool:
    """Say whether a hierarchy's GEOIDs are those of the census's blocks."""
    return (hierarchy.columns, hierarchy.widths) == (HIERARCHY.columns, HIERARCHY.widths)
