"""Refusing a file that cannot be read, in words that quote none of it."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from das.errors import BadInput

_DAMAGE = (pa.ArrowException, EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, csv.Error)


class UnreadableRow(BadInput):
    """A refusal whose `detail` quotes the row. The message leaves it out: the caller knows whether it may be shown."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail

    def without_the_row(self) -> BadInput:
        """Make a refusal that says where the row is, and not what it holds."""
        where = re.match(r"row \d+ after [^:]*", self.detail)
        return BadInput(f"{self} ({where[0]})" if where else str(self))


def unknown_encoding(uri: str) -> BadInput:
    """Make the refusal of a file whose bytes are not text in one encoding that das reads."""
    return BadInput(
        f"{uri} is not all in one of the encodings UTF-8, UTF-16, UTF-32, Windows-1252 and Latin-1, or is damaged. "
        'Save it again as UTF-8, which a spreadsheet calls "CSV UTF-8".'
    )


@contextmanager
def reading(uri: str) -> Iterator[None]:
    """Turn a failure to read this file into a refusal. The libraries' own messages quote data, so are kept apart."""
    try:
        yield
    except FileNotFoundError:
        raise BadInput(f"{uri} is gone, or is a link to nothing. Restore it.") from None
    except (*_DAMAGE, UnicodeError) as error:
        message = f"{uri} is damaged, cut short, or not the kind of file that its name says. Write it again."
        raise UnreadableRow(message, str(error)) from None
