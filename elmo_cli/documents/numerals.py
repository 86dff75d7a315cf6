"""Numbers as people and spreadsheets write them, with marks for decimals and for thousands."""

import re
from collections.abc import Iterable
from functools import lru_cache

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+|[1-9]\d?(?:%s\d\d)+%s\d{3}"  # in threes, or as in India's 1,25,000
_SPACES = r"[ '’\xa0\u2009\u202f]"
_NUMBER = {
    decimal: re.compile(
        rf"[-+−]?(?=[.,]?\d)(?:\d*|{_GROUPED % ((group,) * 3)}|{_GROUPED % ((_SPACES,) * 3)})"
        rf"(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for decimal, group in ((".", ","), (",", r"\."))
}
_WITH_UNIT = re.compile(r"[-+−(]?([^\d\s.,+−-]{0,3}) ?[-+−]?([.,]?\d(?:[\d.,'’\s]*\d)?(?:[eE][-+]?\d+)?)\s?(\D{0,12})")


@lru_cache(4096)
def readings(cell: str) -> dict[str, float]:
    """Its value by each decimal mark that suits it: 1.050 is 1.05 by the point, and 1050 by the comma."""
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", cell.replace("−", "-")).replace(",", "."))
        for mark, number in _NUMBER.items()
        if number.fullmatch(cell)
    }


def unit_of(cell: str) -> str | None:
    """What stands around a number, such as $ or kg: "" if nothing does, and None if this is no number."""
    match = _WITH_UNIT.fullmatch(cell) if len(cell) < 60 else None
    return match and match[1] + match[3].removeprefix(".")


def decimal_marks(cells: Iterable[str], point_is_likely: bool) -> dict[str, str]:
    """For the mark in a cell such as 1.050 or 1,050, the decimal mark to read it by, if the other cells settle that."""
    settled = {cell: mark for cell in cells if len(values := readings(cell)) == 1 for mark in values}
    if len(marks := {*settled.values()}) != 1:
        return {".": "."} if point_is_likely and not marks else {}
    # 0,5 beside 1.050 may be the habits of two typists. 1.050,5 shows what the point is for.
    return dict.fromkeys({*"".join(settled), *marks} & {*".,"}, marks.pop())
