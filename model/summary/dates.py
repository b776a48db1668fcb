"""Parses the date formats of review exports, to the precision of a month."""

import re
from datetime import date, timedelta
from typing import Literal, NamedTuple

DateOrder = Literal["day-first", "month-first"]
Period = Literal["month", "quarter", "year"]
MONTHS_PER_PERIOD: dict[Period, int] = {"month": 1, "quarter": 3, "year": 12}


class DateRange(NamedTuple):
    """A month, a quarter or a year."""

    year: int  # 0 for a bare month or quarter, such as "January" or "Q1".
    month: int  # The first one.
    month_count: int = 1

    def widen_to(self, month_count: int) -> DateRange:
        return DateRange(self.year, self.month - (self.month - 1) % month_count, month_count)

    def format_name(self) -> str:
        suffix = {1: f"{self.month:02}", 3: f"Q{self.month // 3 + 1}", 12: ""}[self.month_count]
        return f"{self.year or ''}-{suffix}".strip("-") or "year"


class NumericDate(NamedTuple):
    """A date such as 03/04/2025, whose day and month only the rest of its file can tell apart."""

    year: int
    first: int  # Capped at 13, like `second`: a larger number is only evidence of the order.
    second: int
    source: str = ""


# Each month in English, German, French, Spanish, Italian, Dutch and Portuguese.
_MONTH_NAMES = [
    "january januar jänner janvier enero gennaio januari janeiro",
    "february februar février febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
]
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"  # It could be juin or juillet.
}

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ANY_YEAR = r"(?P<year>(?:19|20)?\d\d)"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_ORDINAL = rf"{_DAY}(?:st|nd|rd|th|er|º|\.)?"
# A weekday, or a phrase such as "Reviewed in India on" or "Publicada el".
_PREFIX = r"(?:[^\W\d_]{2,10}(?:-feira)?\.?,? |\D{1,70} (?:on|el|le|am|vom|il|op|em|a) )?"
_TIME = r"(?:(?:t|,? +(?:at |um |à |- )?)\d\d?[:.h]\d\d.*)?"

_PATTERNS = [
    re.compile(pattern + _TIME)
    for pattern in (
        rf"{_YEAR}[-/]{_MONTH}[-/]{_DAY}",  # 2025-03-04
        rf"{_YEAR}\.(?=\d\d\.\d\d){_MONTH}\.{_DAY}",  # 2025.03.04
        rf"(?P<first>{_DAY})[-/](?P<second>{_DAY})[-/]{_ANY_YEAR}",  # 3/4/25
        rf"(?P<first>{_DAY})[. ] ?(?P<second>{_DAY})[.,] ?{_YEAR}",  # 4.3.2025 or 03 4, 2025
        rf"{_PREFIX}{_ORDINAL}[- /](?:de |of )?{_NAME},?[- /](?:de )?{_ANY_YEAR}",  # 4 March 2025
        rf"{_PREFIX}{_NAME} {_ORDINAL},? {_YEAR}",  # March 4, 2025
        rf"{_PREFIX}{_NAME} +{_DAY} [\d:]{{8}} (?:\S+ )?{_YEAR}",  # Tue Mar 4 10:00:00 UTC 2025
        rf"{_NAME}(?:(?:,? (?:de )?(?=\d{{4}})|-){_ANY_YEAR})?",  # Mar 2025, Mar-25 or March
        rf"{_YEAR}[- ]{_NAME}",
        rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])",
        rf"{_YEAR}[- ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[- /]{_YEAR}",
    )
]
# These could also be ids, versions or sizes, so they apply only to a column named as a date.
_DATE_COLUMN_PATTERNS = _PATTERNS + [
    re.compile(pattern + _TIME)
    for pattern in (
        rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?:[0-3]\d(?:t?\d{{6}}z?)?)?",  # 20250304
        rf"(?P<first>{_DAY})\.(?P<second>{_DAY})\.(?P<year>\d\d)",  # 4.3.25
        rf"{_YEAR}\.{_MONTH}\.{_DAY}",  # 2025.3.4
        rf"{_YEAR}(?:[-/]{_MONTH})?",
        rf"{_MONTH}(?:[-/.]{_YEAR})?",
        rf"q(?P<quarter>[1-4]){_YEAR}?",
    )
]
_SERIAL_NUMBER = re.compile(r"\d{5,19}(?:\.\d+)?")
# Matches the last word, so not `reviewCreatedVersion`, or the first, as in `date_posted`.
_DATE_COLUMN_NAME = re.compile(
    r"(?:(?<![a-z])(?:date|dates|time|day|month|at|on|ts|when|epoch|utc|ms|data|zeit|created|posted"
    r"|published|submitted|updated|period|quarter|year|monat|mois|m[eê]se?|maand)"
    r"|reviewdate|datum|datetime|timestamp)[\W_]*$"
    r"|^(?:date|datum|data|fecha|time|timestamp|month)(?![a-z])"
)
_MAX_DATE_CHARS = 120  # Bounds the backtracking of the patterns.
_EXCEL_DAYS = (32_874, 73_050)  # From 1990 to 2099.
_UNIX_SECONDS = (631_152_000, 4_102_444_800)
_MAX_TWO_DIGIT_YEAR = 68  # As in POSIX, 69 is 1969.


def is_date_column(name: str) -> bool:
    """Whether a column name, such as `created_at` or `unixReviewTime`, indicates dates."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:_MAX_DATE_CHARS]).lower()
    return bool(_DATE_COLUMN_NAME.search(words))


def parse_date(text: str, in_date_column: bool) -> DateRange | NumericDate | None:
    """Return the date as written, ignoring its time zone, or None if `text` is not a date."""
    if len(text) > _MAX_DATE_CHARS:
        return None
    text = text.lower()
    for pattern in _DATE_COLUMN_PATTERNS if in_date_column else _PATTERNS:
        if (match := pattern.fullmatch(text)) and (parsed := _parse_fields(match.groupdict())):
            return parsed
    is_serial_number = in_date_column and _SERIAL_NUMBER.fullmatch(text)
    return _parse_serial_number(float(text)) if is_serial_number else None


def _parse_fields(fields: dict[str, str]) -> DateRange | NumericDate | None:
    year = int(fields["year"] or 0)
    if fields["year"] and year < 100:
        year += 2000 if year <= _MAX_TWO_DIGIT_YEAR else 1900
    if "first" in fields:
        first, second = (min(int(fields[name]), 13) for name in ("first", "second"))
        return NumericDate(year, first, second) if min(first, second) <= 12 else None
    if "quarter" in fields:
        return DateRange(year, 3 * int(fields["quarter"]) - 2, 3)
    if "name" in fields:
        return DateRange(year, _MONTHS[fields["name"]]) if fields["name"] in _MONTHS else None
    return DateRange(year, int(fields["month"])) if fields["month"] else DateRange(year, 1, 12)


def _parse_serial_number(number: float) -> DateRange | None:
    """Parse Excel's day number, or Unix time in seconds to nanoseconds (UTC)."""
    if _EXCEL_DAYS[0] <= number < _EXCEL_DAYS[1]:
        day = date(1899, 12, 30) + timedelta(days=number)
        return DateRange(day.year, day.month)
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] <= number / ticks_per_second < _UNIX_SECONDS[1]:
            day = date(1970, 1, 1) + timedelta(seconds=number / ticks_per_second)
            return DateRange(day.year, day.month)
    return None
