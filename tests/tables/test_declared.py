"""What a source declares wins over what its cells look like."""

import datetime
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import quenched as qn

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"r": ["NA", "EU", "APAC"] * 8, "x": rng.normal(size=24).round(2), "y": rng.normal(size=24).round(2)}
)
DAYS = rng.permutation(24) * 37
DATES = pd.Timestamp("2019-11-03") + pd.to_timedelta(DAYS, unit="D")


def scaled(values):
    return (values - np.mean(values)) / np.std(values)


def text(frame):
    return io.StringIO(frame.to_csv(index=False))


def arff(kind, cells, row="{},{},{}"):
    head = f"@relation t\n@attribute r {kind}\n@attribute x real\n@attribute y real\n@data\n"
    return io.StringIO(head + "\n".join(map(row.format, cells, FRAME.x, FRAME.y)))


def workbook(states, edit=lambda book: None):
    content = io.BytesIO()
    with pd.ExcelWriter(content) as book:
        for name, state in states.items():
            frame = FRAME[:0] if name == "empty" else FRAME[["x", "y"]].rename(columns={"y": name})
            frame.to_excel(book, sheet_name=name, index=False)
            book.sheets[name].sheet_state = state
        book.book.active = list(states.values()).index("visible")
        edit(book.book)
    return io.BytesIO(content.getvalue())


@pytest.mark.parametrize("levels", [["NA", "EU", "APAC"], ["null", "?", "N/A"], ["a", "A", "a."], ["1", "01", "nan"]])
def test_declared_levels_are_all_kept_and_kept_apart(levels):
    frame = FRAME.assign(r=pd.Categorical(levels * 8))
    quotes = [f"'{level}'" for level in levels]
    arrow = frame.astype({"r": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))})
    nominal, strings = arff("{" + ",".join(quotes) + "}", quotes * 8), arff("string", quotes * 8)
    for source in (frame, arrow, io.BytesIO(frame.to_parquet()), nominal, strings):
        table = qn.read_table(source)
        assert len(table) == 24 and set(table.inputs) == {"x", *(f"r={level}" for level in levels)}


def test_the_sources_own_null_and_the_users_word_are_missing():
    frame = FRAME.assign(r=pd.Categorical([None, *FRAME.r[1:]]))
    assert qn.read_table(frame).dropped_rows.tolist() == [1]
    assert qn.read_table(arff("{NA,EU,APAC}", ["?", *FRAME.r[1:]])).dropped_rows.tolist() == [1]
    assert qn.read_table(frame, missing="NA").dropped_rows.tolist() == list(range(1, 24, 3))


@pytest.mark.parametrize("dtype", [object, str, "string", pd.ArrowDtype(pa.string())])
def test_declared_strings(dtype):
    def read(cells, column="r"):
        return qn.read_table(FRAME.assign(**{column: pd.Series(cells, dtype=dtype)}))

    assert read(FRAME.r).inputs == ("r=APAC", "r=EU", "r=NA", "x")
    assert read(["010", "20", "300"] * 8).inputs == ("r=010", "r=20", "r=300", "x")
    assert read(["1", "2", "5"] * 8, "y").y.tolist() == [1, 2, 5] * 8
    unparsed = read(["?", *map(str, FRAME.y[1:])])
    assert unparsed.inputs == ("r", "x") and len(unparsed) == 23 and "stored as text" in str(unparsed)


def test_a_text_file_names_the_option_that_makes_a_label():
    guessed = qn.read_table(text(FRAME))
    assert len(guessed) == 16 and "--not-missing NA" in str(guessed)
    gap = FRAME.assign(x=["NA", *FRAME.x[1:]], r=[*FRAME.r[:-1], "?"])
    for options in ({"not_missing": "NA"}, {"categorical": "r"}):
        table = qn.read_table(text(gap), **options)
        assert table.dropped_rows.tolist() == [1, 24] and "r=NA" in table.inputs
    codes = FRAME.assign(r=["NA", "4", "6"] * 8)
    assert len(qn.read_table(text(codes), categorical="r")) == 16
    assert len(qn.read_table(text(codes), categorical="r", not_missing=["NA"])) == 24
    with pytest.raises(qn.InputError, match="both name 'NA'"):
        qn.read_table(text(FRAME), missing="NA", not_missing="NA")


def test_further_rows_follow_the_first_table():
    kept, dropped = qn.read_table(FRAME), qn.read_table(text(FRAME))
    for table in (kept, dropped):
        for further in (FRAME, text(FRAME)):
            np.testing.assert_allclose(table.encode(further), table.X)


@pytest.mark.parametrize(
    ("pattern", "form"),
    [
        ("yyyyMMdd", "%Y%m%d"),
        ('"ddMMyy"', "%d%m%y"),
        ("'MM/dd/yyyy'", "%m/%d/%Y"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSSZ\"", "%Y-%m-%dT%H:%M:%S.000+0100"),
        ('"EEE, d MMM yyyy"', "%a, %d %b %Y"),
        ("yyyyDDD", "%Y%j"),
        ("", "%Y-%m-%dT%H:%M:%S"),
        ("", "%d %B %Y"),
    ],
)
def test_arff_dates_are_read_as_declared(pattern, form):
    table = qn.read_table(arff(f"DATE {pattern}", DATES.strftime(f"'{form}'")))
    np.testing.assert_allclose(table.X[:, 0], scaled(DAYS))


def test_arff_dates_that_break_their_pattern():
    cells = ["20191345", *DATES.strftime("%Y%m%d")[1:]]
    for pattern in ("yyyyMMdd", "dd/MM/yyyy"):
        with pytest.raises(qn.InputError, match="'20191345' in row 1"):
            qn.read_table(arff(f"date {pattern}", cells))
    assert len(qn.read_table(arff("date yyyyMMdd", cells), drop="r")) == 24


def test_dates_periods_and_decimals_in_frames():
    old = [datetime.date(1700, 1, 1) + datetime.timedelta(int(day)) for day in DAYS]
    decimals = [Decimal(int(day)) / 1000 + 1 for day in DAYS]
    for cells in (DATES.to_period("D"), DATES.tz_localize("UTC"), DATES.date, old, decimals):
        frame = FRAME.assign(r=cells)
        for source in (frame, io.BytesIO(frame.to_parquet())):
            np.testing.assert_allclose(qn.read_table(source, decimal="comma").X[:, 0], scaled(DAYS))
    assert qn.read_table(FRAME.assign(r=pd.period_range("2001Q1", periods=24, freq="Q"))).inputs == ("r", "x")


@pytest.mark.parametrize("kind", ["integer [1,10]", "REAL[0,900]", "numeric % it's a count", "\tinteger\t(0, 900)"])
@pytest.mark.parametrize(
    "row", ["{},{},{} % it's 5%", "{}\t{}\t{}", "{} {}  {}%note", "{} ,\t{}, {}", "{{0 {},1 {},2 {}}}"]
)
def test_arff_as_weka_reads_it(kind, row):
    table = qn.read_table(arff(kind, DAYS, row))
    np.testing.assert_allclose(table.X, np.c_[scaled(DAYS), scaled(FRAME.x)])
    np.testing.assert_array_equal(table.y, FRAME.y)


def test_arff_labels_with_marks_in_them():
    table = qn.read_table(arff("{ 10%,\t'a, b % c' \"it's\" } % three", ["10%", "'a, b % c'", '"it\'s"'] * 8))
    assert set(table.inputs) == {"r=10%", "r=a, b % c", "r=it's", "x"}


@pytest.mark.parametrize(
    ("kind", "row", "message"),
    [
        ("real", "{},{},{},{{2}}", "line 6 ends in a weight"),
        ("relational", "", "relational"),
        ("date ww", "{},{},{}", "'ww'"),
    ],
)
def test_arff_that_is_not_supported_is_not_called_damaged(kind, row, message):
    with pytest.raises(qn.InputError, match=message):
        qn.read_table(arff(kind, DAYS, row))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_visible_sheet_comes_first(state):
    states = {"old": state, "new": "visible"}
    assert qn.read_table(workbook(states)).target == "new"
    assert qn.read_table(workbook(states), sheet=1).target == "old"
    assert "'old' (hidden)" in str(qn.read_table(workbook({"old": state, "empty": "visible"})))


def test_numbers_in_a_workbook_need_no_decimal_mark():
    np.testing.assert_array_equal(qn.read_table(workbook({"a": "visible"}), decimal="comma").y, FRAME.y)


def test_a_far_cell_is_refused_unless_it_is_only_formatted():
    def far(name, value):
        return workbook({"a": "visible"}, lambda book: setattr(book["a"]["XFD20000"], name, value))

    with pytest.raises(qn.InputError, match="20000 rows of 16384 columns"):
        qn.read_table(far("value", 1))
    assert len(qn.read_table(far("font", openpyxl.styles.Font(bold=True)))) == 24
