"""Text becomes levels or classes only if it is not measurements, timestamps or nulls."""

from decimal import Decimal

import dask.dataframe as dd
import fastsgd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

ROW_COUNT = 200
RNG = np.random.default_rng(5)
X, Y = RNG.normal(size=(ROW_COUNT, 2)), RNG.normal(size=ROW_COUNT)
NUMBERS = RNG.uniform(1100, 90_000, ROW_COUNT)
TIMES = pd.date_range("2024-03-01 00:07", periods=ROW_COUNT, freq="1501min")
FRAMES = {
    "pandas": pd.DataFrame,
    "object": lambda columns: pd.DataFrame(columns, dtype=object),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dask": lambda columns: dd.from_pandas(pd.DataFrame(columns), 8),
}
VECTORS = {
    "list": list,
    "object": lambda values: np.array(values, object),
    "string dtype": lambda values: np.array(values, np.dtypes.StringDType(na_object=None)),
    "pandas": pd.Series,
    "nullable": lambda values: pd.Series(values, dtype="string"),
    "polars": pl.Series,
    "arrow": pa.array,
    "dask": lambda values: dd.from_pandas(pd.Series(values), 8),
}
CATEGORICAL_VECTORS = {
    "pandas categorical": pd.Categorical,
    "polars categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
    "arrow dictionary": lambda values: pa.chunked_array([values[:50], values[50:]]).dictionary_encode(),
    "arrow table": lambda values: pa.table({"label": pa.array(values).dictionary_encode()}),
    "dask categorical": lambda values: dd.from_pandas(pd.Series(values, dtype="category"), 8),
}


def format_numbers(template):
    return [template.format(number) for number in NUMBERS]


def repeat_values(*values):
    return [values[row % len(values)] for row in range(ROW_COUNT)]


def fit_target(y, **options):
    return fastsgd.fit(dd.from_pandas(pd.DataFrame(X), 8) if isinstance(y, dd.Series) else X, y, **options)


MEASUREMENTS = {  # the first value is the one that the error must quote
    "question mark": ["?", *format_numbers("{:.1f}")[1:]],
    "NA among few integers": ["NA", *repeat_values("0", "1")[1:]],
    "spreadsheet error": ["#DIV/0!", *format_numbers("{:.0f}")[1:]],
    "units row": ["km/h", *repeat_values("30", "50", "100")[1:]],
    "frequent word": ["not measured"] * 40 + format_numbers("{:.1f}")[40:],
    "one thousands separator": ["1,204", *map(str, range(1, ROW_COUNT))],
    "one decimal comma": ["2,5", *repeat_values("1", "2")[1:]],
    "one padded number": [" 7", *repeat_values("10", "2")[1:]],
    "Unicode minus": ["\u22123", *repeat_values("1", "2")[1:]],
}
UNIFORM_MEASUREMENTS = {
    "decimals": format_numbers("{:.2f}"),
    "integers": format_numbers("{:.0f}"),
    "scientific": format_numbers("{:.3e}"),
    "thousands": format_numbers("{:,.2f}"),
    "European": [text.translate(str.maketrans(",.", ".,")) for text in format_numbers("{:,.2f}")],
    "spaces": [text.replace(",", "\u202f") for text in format_numbers("{:,.1f}")],
    "currency": format_numbers("${:,.0f}"),
    "accounting": format_numbers("({:.2f})"),
    "percent": format_numbers("{:.1f}%"),
    "unit suffix": format_numbers("{:.1f} kg"),
} | {
    template: TIMES.strftime(template).tolist()
    for template in (
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%S.%f+01:00",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
        "%H:%M:%S",
    )
}
CODES = {
    "leading zeros": ["N/A", *repeat_values(*(f"{code:05}" for code in range(2100, 2160)))[1:]],
    "postal codes": ["unknown", *repeat_values(*map(str, range(94_100, 94_160)))[1:]],
    "British postal codes": repeat_values("E1 6AN", "SW1A 1AA", "M1 1AE"),
    "integer identifiers": repeat_values(*map(str, range(60))),
    "signs": repeat_values("-1", "0", "+1"),
    "open-ended counts": repeat_values("1", "2", "3", "4", "5+"),
    "chromosomes": repeat_values(*map(str, range(1, 23)), "X", "Y"),
    "versions": repeat_values("3.9", "3.10", "3.11"),
    "terms": repeat_values("36 months", "60 months"),
    "brackets": repeat_values("<=50K", ">50K", "18-25"),
    "hours": repeat_values(*(f"{hour:02}:00" for hour in range(24))),
    "seats": repeat_values(*(f"{row}{seat}" for row in range(1, 20) for seat in "ACF")),
}


@pytest.mark.parametrize("container", FRAMES)
@pytest.mark.parametrize("case", MEASUREMENTS)
def test_numeric_text_column_raises_with_offending_value(case, container):
    with pytest.raises(ValueError, match="column 'reading' holds") as error:
        fastsgd.fit(FRAMES[container]({"reading": MEASUREMENTS[case]}), Y)
    assert repr(MEASUREMENTS[case][0]) in str(error.value)


@pytest.mark.parametrize("case", UNIFORM_MEASUREMENTS)
def test_uniformly_formatted_text_raises_unless_categorical(case):
    values = UNIFORM_MEASUREMENTS[case]
    with pytest.raises(ValueError, match=r"column 'reading' holds .*(numbers|timestamps) stored as text"):
        fastsgd.fit(pd.DataFrame({"reading": values}), Y)
    assert fastsgd.fit(pd.DataFrame({"reading": values}, dtype="category"), Y).coef.size == len(set(values))


@pytest.mark.parametrize("container", VECTORS)
@pytest.mark.parametrize("case", ["question mark", "NA among few integers", "units row"])
def test_numeric_text_target_raises_with_offending_value(case, container):
    with pytest.raises(ValueError, match=r"^y holds numbers") as error:
        fit_target(VECTORS[container](MEASUREMENTS[case]))
    assert repr(MEASUREMENTS[case][0]) in str(error.value)


@pytest.mark.parametrize("container", CATEGORICAL_VECTORS)
def test_categorical_target_may_hold_formatted_numbers(container):
    assert fit_target(CATEGORICAL_VECTORS[container](repeat_values("0,5", "1,5"))).classes.tolist() == ["0,5", "1,5"]


@pytest.mark.parametrize("container", ["pandas", "polars", "dask"])
@pytest.mark.parametrize("case", CODES)
def test_codes_remain_categories(case, container):
    assert fastsgd.fit(FRAMES[container]({"code": CODES[case]}), Y).coef.size == len(set(CODES[case]))


def test_object_column_is_typed_by_all_its_rows():
    with pytest.raises(ValueError, match="missing number at row 0, column 'cost'"):
        fastsgd.fit(FRAMES["object"]({"cost": [None] * 150 + [Decimal(k) for k in range(50)]}), Y)
    with pytest.raises(ValueError, match=r"'cost' holds numbers .* '-'"):
        fastsgd.fit(FRAMES["object"]({"cost": [*range(ROW_COUNT - 1), "-"]}), Y)


@pytest.mark.parametrize("container", ["pandas", "arrow", "dask"])
@pytest.mark.parametrize("variant", ["CAFÉ", "café ", "ca\xa0fé", "cafe\u0301", "\ufeffcafé"])
def test_near_duplicate_levels_and_classes_warn_at_call_site(variant, container):
    values = ["café", "tea"] * 90 + [variant] * 20
    with pytest.warns(UserWarning, match="column 'drink' has levels that differ only by") as level_warnings:
        assert fastsgd.fit(FRAMES[container]({"drink": values}), Y).coef.size == 3
    with pytest.warns(UserWarning, match="y has classes that differ only by") as class_warnings:
        fit_target(VECTORS[container](values))
    for [warning] in (level_warnings, class_warnings):
        assert warning.filename == __file__
        assert ascii(variant) in str(warning.message)


def test_unseen_level_warning_points_at_call_site():
    train, test = (pd.DataFrame({"drink": repeat_values("tea", other)}) for other in ("milk", "juice"))
    for model in (fastsgd.fit(train, Y), fastsgd.SGDRegressor().fit(train, Y)):
        with pytest.warns(UserWarning, match="has not seen") as caught:
            model.predict(test)
        assert caught[0].filename == __file__


@pytest.mark.parametrize("container", VECTORS | CATEGORICAL_VECTORS)
def test_null_label_raises_unless_its_weight_is_zero(container):
    labels = repeat_values("cat", "dog")
    labels[4] = None
    y = (VECTORS | CATEGORICAL_VECTORS)[container](labels)
    with pytest.raises(ValueError, match=r"y has a missing value, .* at row 4"):
        fit_target(y)
    assert fit_target(y, sample_weight=np.arange(ROW_COUNT) != 4).classes.tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    "y",
    [
        [np.nan, *repeat_values("cat", "dog")[1:]],
        pl.Series([None, *repeat_values(True, False)[1:]]),
        pd.Series([None, *repeat_values(True, False)[1:]], dtype="boolean"),
        pa.chunked_array([[None, *repeat_values(1, 2)[1:]]]).dictionary_encode(),
        pd.Categorical([None, *repeat_values(1, 2, 3)[1:]]),
        pd.cut([np.nan, *Y[1:]], 3),
    ],
    ids=["NaN in a list", "polars boolean", "pandas boolean", "arrow integer", "categorical integer", "intervals"],
)
def test_null_label_of_any_type_raises(y):
    with pytest.raises(ValueError, match=r"^y (has a missing value|contains NaN).* at row 0"):
        fit_target(y)


def test_null_like_label_warns():
    with pytest.warns(UserWarning, match="y has the label 'NA'"):
        fit_target(["NA", *repeat_values("cat", "dog")[1:]])


def test_text_column_of_only_nulls_warns():
    with pytest.warns(UserWarning, match="column 'empty' has only missing values"):
        fastsgd.fit(pl.DataFrame({"x": X[:, 0], "empty": pl.Series([None] * ROW_COUNT, dtype=pl.String)}), Y)
