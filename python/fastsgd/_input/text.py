"""Checks text before it becomes levels or classes. Every check reads the distinct values, never the rows.

One placeholder or decimal comma makes a CSV reader return a numeric column as text. One-hot encoding that column would
fit a different model with no error. docs/data.md lists the rules.
"""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from .checks import emit_warning

ValueCounts = Mapping[Any, int]  # the number of rows that hold each distinct value

MAX_DISCRETE_VALUES = 24  # so that the hours of a day can be levels
MIN_CODE_WIDTH = 5  # narrower fixed-width integers are often years or ages
NULL_MARKERS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "n.a.", "nan", "nat", "null", "\\n"})
# These are ordinary labels among words, but placeholders among numbers.
PLACEHOLDERS = NULL_MARKERS | {"none", "nil", "missing", "unknown", "nd", "n.d.", "inf", "-inf", "+inf", "infinity"}

_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_LOCALIZED = r"(?:\d{1,3}(?:(?:,\d\d)*[,.'\u2019_\s]\d{3})+|\d*)(?:[.,]\d+|(?<=\d)\.?)(?:e[-+]?\d+)?"
_CURRENCY = r"(?:[a-z]{0,2}[$\xa2-\xa5\u20a0-\u20bf]|usd|eur|gbp|chf)"
_SIGN = r"[-+\u2212\u2013]"
_DAY = r"(?:[0-2]?\d|3[01])"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?:\s?[ap]m)?(?:\s?[a-z]{1,4})?(?:\s?[-+]\d\d(?::?\d\d)?)?"
_DATE = (
    rf"\d{{4}}[-/.][01]?\d[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]\d{{4}}|{_DAY}[-/]{_DAY}[-/]\d\d|[0-3]\d\.[01]\d\.\d\d"
    rf"|{_DAY}(?:st|nd|rd|th|\.)?[-/\s]?{_MONTH}[-/,\s]*\d\d(?:\d\d)?|{_MONTH}\s+{_DAY}(?:st|nd|rd|th)?,?\s(?:{_TIME}\s)?\d{{4}}"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s"
_FORMATS = {  # the first that matches applies
    "integer": r"[-+]?[0-9]+",
    "decimal": rf"(?a:(?:[<>]=?\s?)?[-+]?{_DECIMAL})",
    "date": rf"\s*(?:(?:{_WEEKDAY})?(?:{_DATE})(?:(?:t|,?\s+|[_:]){_TIME})?|\d{{8}}t\d{{4,6}}z?)\s*",
    "time": rf"\s*(?:{_TIME}|(?:19|20)\d\d[-/](?:0\d|1[0-2]))\s*",
    "formatted": (
        rf"[\s'\"=(]*{_SIGN}?(?:{_CURRENCY}\s?)?{_SIGN}?{_LOCALIZED}(?:\s?(?:%|{_CURRENCY}))?{_SIGN}??[\s'\")]*(?<!\+)"
    ),
    "quantity": rf"\s*{_SIGN}?{_LOCALIZED}\s?(?P<unit>(?:[^\W\d]|\xb0)[\w/^]{{0,11}})\s*",
}


class _Classification(NamedTuple):
    """A column's distinct values by format."""

    by_format: dict[str, list[str]]
    placeholders: list[str]
    words: list[str]  # every other value


@functools.cache
def _compile_formats() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _FORMATS.items()), re.IGNORECASE)


def _to_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_placeholder(text: str) -> bool:
    """Punctuation alone, such as "--", and spreadsheet errors, such as "#DIV/0!", are placeholders too."""
    text = text.strip().lower()
    return text in PLACEHOLDERS or not any(map(str.isalnum, text)) or (text[0] == "#" and text[-1] in "!?")


def _classify_values(texts: Collection[str]) -> _Classification | None:
    """Return None as soon as there are too many words for the column to hold measurements."""
    result, units = _Classification({}, [], []), set()
    max_word_count = 5 + len(texts) // 100
    for text in texts:
        if text.isdigit() and text.isascii():
            result.by_format.setdefault("integer", []).append(text)
        elif len(text) < 50 and any(map(str.isdigit, text)) and (match := _compile_formats().fullmatch(text)):
            result.by_format.setdefault(str(match.lastgroup), []).append(text)
            units.add(match["unit"])
        else:
            (result.placeholders if _is_placeholder(text) else result.words).append(text)
            if len(result.words) > max_word_count:
                return None
    if len(units - {None}) > 1:  # codes such as seat numbers
        result.words.extend(result.by_format.pop("quantity"))
    return result if result.by_format else None


def _are_codes(numbers: Collection[str], row_count: int) -> bool:
    """Whether these are integers with leading zeros, or of one width and repeated, as postal codes are."""
    digits = [number.strip() for number in numbers]
    if not all(text.replace(" ", "").isdigit() for text in digits):
        return False
    if any(len(text) > 1 and text[0] == "0" for text in digits):
        return True
    widths = set(map(len, digits))
    is_rounded = all(text.endswith("00") for text in digits)
    return len(widths) == 1 and min(widths) >= MIN_CODE_WIDTH and 2 * len(digits) <= row_count and not is_rounded


def _find_measurement_evidence(counts: Mapping[str, int]) -> str | None:
    """Return a description, with an offending value, of text that holds measurements or timestamps. Otherwise None."""
    if (classification := _classify_values(counts)) is None:
        return None
    by_format, placeholders, words = classification
    values, row_count = [text for texts in by_format.values() for text in texts], sum(counts.values())
    are_integers = by_format.keys() == {"integer"}
    are_words_rare = sum(counts[word] for word in words) <= min(row_count / 5, max(3, row_count / 100))
    if not (are_words_rare or len(values) >= (25 if are_integers else 4) * len(words)) or _are_codes(values, row_count):
        return None
    are_mostly_distinct = 2 * len(values) > row_count
    is_continuous = len(values) > MAX_DISCRETE_VALUES or (are_mostly_distinct and len(values) > 4)
    if "date" in by_format or ("time" in by_format and is_continuous):
        return f"timestamps stored as text, such as {(by_format.get('date') or by_format['time'])[0]!r}"
    if not is_continuous and by_format.keys() & {"time", "quantity"}:
        return None
    if "formatted" in by_format:
        return f"formatted numbers stored as text, such as {by_format['formatted'][0]!r}"
    if placeholders or words:
        return f"numbers such as {values[0]!r} mixed with the text {(words or placeholders)[0]!r}"
    if are_integers:
        negative_count = sum(text[0] == "-" for text in values)
        is_continuous &= negative_count > 2 or (are_mostly_distinct and len(values) > 100)
    example = (by_format.get("quantity") or by_format.get("decimal") or values)[0]
    return f"numbers stored as text, such as {example!r}" if is_continuous else None


def _normalize_text(text: str) -> str:
    """Remove case, whitespace, zero-width characters and differences of Unicode form."""
    if not text.isascii():
        text = re.sub(r"[\xad\u200b-\u200f\u2060\ufeff]", "", unicodedata.normalize("NFKC", text))
    return "".join(text.casefold().split())


def _warn_on_near_duplicates(name: str, noun: str, values: Iterable[Any]) -> None:
    first_by_key: dict[str, Any] = {}
    pairs = [
        (first, value)
        for value in values
        if (first := first_by_key.setdefault(_normalize_text(_to_text(value)), value)) is not value
    ]
    if pairs:
        # Canonically equivalent strings look identical unless they are escaped.
        examples = "; ".join(f"{first!a} and {second!a}" for first, second in pairs[:3])
        remainder = f"; and {len(pairs) - 3} more" if len(pairs) > 3 else ""
        emit_warning(
            f"{name} has {noun} that differ only by case, spacing or Unicode form, "
            f"and are fitted separately: {examples}{remainder}"
        )


def check_levels(name: str, counts: ValueCounts, is_categorical: bool, noun: str = "levels") -> None:
    """Raise if text holds measurements or timestamps, unless its dtype `is_categorical`. Warn on near-duplicates."""
    if list(counts) == [None] and not is_categorical:  # some readers give an empty numeric column a text dtype
        emit_warning(f"{name} has only missing values, so it is fitted as a category with one level")
    counts = {value: count for value, count in counts.items() if value is not None}
    if not any(isinstance(value, (str, bytes)) for value in counts):
        return
    if not is_categorical:
        text_counts: dict[str, int] = {}
        for value, count in counts.items():
            text = _to_text(value)
            text_counts[text] = text_counts.get(text, 0) + count
        if evidence := _find_measurement_evidence(text_counts):
            raise ValueError(
                f"{name} holds {evidence}: convert it to numbers, "
                f"or to a categorical dtype if its {len(counts):,} distinct values are {noun}"
            )
    _warn_on_near_duplicates(name, noun, counts)


def check_classes(counts: ValueCounts, is_categorical: bool) -> None:
    """Check y's labels as levels, and warn if one is a null marker, since some CSV readers keep "NA" as text."""
    check_levels("y", counts, is_categorical, "classes")
    markers = [label for label in counts if _to_text(label).strip().lower() in NULL_MARKERS]
    if markers and not is_categorical:
        emit_warning(
            f"y has the label {markers[0]!r}, which is fitted as a class: "
            "drop its rows if it marks a missing label, or convert y to a categorical dtype"
        )
