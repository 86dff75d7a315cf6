"""An Excel workbook, as lines with tabs between the cells."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from pathlib import Path
from typing import Any

from elmo_cli.errors import ElmoError, log

_MOST_BYTES = 1 << 30  # unpacked


def _as_shown(value: Any) -> str:
    """A line break or a tab in a cell becomes a space, so that row numbers and offsets hold."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    return re.sub(r"_x000D_|[\t\r\n]", " ", text)


def read_workbook(path: Path) -> Iterator[str]:
    """The first visible sheet that has anything in it. A formula gives the value that Excel saved with it."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > _MOST_BYTES:
            raise ElmoError(f"{path} unpacks to {size / 1e9:.1f} GB, and the limit is 1 GB. Save it as CSV.")
    try:
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which do not matter here
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(book):
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # other programs write them wrong
                sheets = [s for s in book.worksheets if s.sheet_state == "visible" and any(map(any, s.values))]
                if sheets[1:]:
                    log.warning(f"{path} has {len(sheets)} sheets, and only the first, '{sheets[0].title}', is read.")
                for row in sheets[0].values if sheets else ():
                    yield "\t".join(map(_as_shown, row)).rstrip("\t")
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ElmoError(f"{path} is a damaged workbook ({error}). Open it in Excel, and save it again.") from None
