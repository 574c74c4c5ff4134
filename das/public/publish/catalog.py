"""The named tables that some products can give, and which of them a name means."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from das.errors import BadInput, suggest
from das.model.named_table import NamedTable
from das.model.product import Product
from das.store.tables import DETAILED, REDISTRICTING, SUPPLEMENTAL, preset_of, read_definitions, series_tables

_LIKE_THE_BUREAUS = re.compile(r"(\w+\.)?(P|H|PCT|HCT|PCO|(num_|denom_)?PH)\d+[A-Z]{0,2}", re.IGNORECASE)


@dataclass(frozen=True)
class Listed:
    """A table in a catalog."""

    name: str  # its own; or with its series before it, if an earlier table has that
    series: str  # the Bureau's, or a product's name, or "definitions"
    table: NamedTable
    product: Product | None  # the first that can give it

    @property
    def names(self) -> tuple[str, str]:
        """The names that mean it, in lower case."""
        return self.name.lower(), f"{self.series}.{self.table.name}".lower()


class Catalog:
    """The tables of a user's file of `definitions`, the products' own, the redistricting ones, and the detailed ones.

    They are in that order, and the first to use a name keeps it.
    """

    def __init__(self, products: Sequence[Product], definitions: str | None = None) -> None:
        self._products = products
        self._axes = [axis.name for product in products for axis in product.schema.axes]
        self._taken: set[str] = set()
        self._of_file: list[Listed] = []
        if definitions is not None:
            for table in read_definitions(definitions, [product.schema for product in products]):
                written_for = [product for product in products if product.schema is table.schema]
                self._of_file += self._list("definitions", [table], written_for)
        self._own = [each for product in products for each in self._list(product.name, product.named_tables, [product])]
        self._redistricting = self._list(REDISTRICTING, series_tables(REDISTRICTING), products)

    @cached_property
    def _detailed(self) -> list[Listed]:
        """The detailed and the supplemental tables. They are many, and so are read only when they may be wanted."""
        series = (DETAILED, SUPPLEMENTAL)
        return [each for name in series for each in self._list(name, series_tables(name), self._products)]

    @property
    def usual(self) -> list[Listed]:
        """The tables to write when none is named: those of a file, if there is one.

        Otherwise they are the products' own, P1 to P5 and H1, and the PH tables with the averages that can be had.
        """
        usual = _on_offer([*self._own, *self._redistricting])
        if any(product.households for product in self._products):
            supplemental = [each for each in _on_offer(self._detailed) if each.series == SUPPLEMENTAL]
            names = [None, *(each.name for each in supplemental)]
            usual += [each for each in supplemental if each.name.startswith("PH") and each.table.per in names]
        return self._of_file or usual

    @property
    def offered(self) -> list[Listed]:
        """All the tables that the products can give."""
        return _on_offer([*self._of_file, *self._own, *self._redistricting, *self._detailed])

    def find(self, name: str) -> Listed | None:
        """Find the table that a name means, or None if it may be a cross-tabulation. Refuse one that none can give."""
        users = [*self._of_file, *self._own]
        listed = _first_named([*users, *self._redistricting], name)
        if name in self._axes and listed not in _on_offer(self._redistricting):
            return None  # only a redistricting table hides an attribute of its name, as H1 does h1
        if not listed and _LIKE_THE_BUREAUS.fullmatch(name):
            listed = _first_named(self._detailed, name)
            if not listed:
                near = get_close_matches(name.upper(), [each.name for each in self._detailed], n=3)
                guess = f"The nearest names are {', '.join(near)}. " if near else ""
                raise BadInput(
                    f"There is no table, attribute or recode {name!r}. {guess}docs/tables.md lists the Bureau's "
                    "tables, and those that das cannot give. For one of your own, give its file of definitions."
                )
        if listed and not listed.product:
            where = ""
            if listed.series == DETAILED:
                where = " docs/tables.md says which product gives each table."
            if listed.series == SUPPLEMENTAL:
                where = f" The preset {preset_of(listed.table)} has those."
            raise BadInput(f"{listed.name} needs a release with {', '.join(listed.table.needs)}. Give one.{where}")
        if not listed and users and "*" not in name and name.strip() not in ("total", "detailed", *self._axes):
            known = [*(each.name for each in users), *self._axes]
            raise BadInput(f"There is no table, attribute or recode {name!r}. {suggest(name, known)}")
        return listed

    def beginning_with(self, start: str) -> list[Listed]:
        """Find the tables on offer that have a name with this beginning, or refuse."""
        found = [each for each in self.offered if any(name.startswith(start.lower()) for name in each.names)]
        if not found:
            raise BadInput(f"No table of these releases begins with {start!r}. Check the name, and the releases.")
        return found

    def _list(self, series: str, tables: Iterable[NamedTable], products: Sequence[Product]) -> list[Listed]:
        """Give some more tables their names, and find the first of these products that can give each."""
        found = []
        for table in tables:
            name = table.name
            if name.lower() in self._taken:
                name = f"{series}.{name}"
            self._taken.add(name.lower())
            product = next((each for each in products if table.fits(each.schema)), None)
            found.append(Listed(name, series=series, table=table, product=product))
        return found


def doubts_about(tables: Sequence[Listed]) -> list[str]:
    """Give a sentence for each thing in these tables that is marked as unconfirmed."""
    names: dict[str, list[str]] = {}
    for listed in tables:
        if listed.table.unconfirmed:
            names.setdefault(listed.table.unconfirmed, []).append(listed.name)
    return [f"Unconfirmed in {', '.join(found)}: {doubt}" for doubt, found in names.items()]


def _on_offer(tables: list[Listed]) -> list[Listed]:
    return [listed for listed in tables if listed.product]


def _first_named(tables: list[Listed], name: str) -> Listed | None:
    return next((listed for listed in tables if name.lower() in listed.names), None)
