"""Totals are told by their numbers. The totals here are worked out by pandas."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest

import quenched as qn

rng = np.random.default_rng(0)
EXACT = pd.DataFrame({"qty": rng.integers(1, 90, 36), "cost": rng.lognormal(3, 1, 36), "y": rng.normal(50, 9, 36)})
NUMBERS = EXACT.round(2)
GROUPS = np.repeat(list("ABCDEF"), [7, 1, 9, 4, 10, 5])
NAMES = [f"person {letter}{digit}" for letter, digit in itertools.product("abcdef", range(6))]


def rows(labels, numbers=NUMBERS):
    return [[label, *values] for label, values in zip(labels, numbers.to_numpy().tolist(), strict=True)]


def total(label, statistic, numbers=EXACT, digits=2):
    return [label, *numbers.agg(statistic).round(digits)]


def read(lines, **options):
    return qn.read_table(io.StringIO(pd.DataFrame(lines).add_prefix("c").to_csv(index=False)), **options)


def assert_only_data(lines, data):
    table, clean = read(lines), read(data)
    np.testing.assert_array_equal(table.X, clean.X)
    np.testing.assert_array_equal(table.y, NUMBERS.y)
    assert [lines[number - 1] for number in table.rows] == data
    assert len(table.dropped_rows) == len(lines) - len(data) and "--totals keep" in str(table)


@pytest.mark.parametrize(
    "statistic", ["sum", "mean", "min", "max", {"qty": "sum", "cost": "mean", "y": "sum"}], ids=str
)
@pytest.mark.parametrize("labels", [GROUPS, NAMES], ids=["groups", "names"])
@pytest.mark.parametrize("label", ["合計", ""])
def test_a_first_or_last_row_under_any_name(statistic, labels, label):
    data = rows(labels)
    assert_only_data([*data, total(label, statistic)], data)
    assert_only_data([total(label, statistic), *data], data)


@pytest.mark.parametrize("statistic", ["sum", "mean", "max"])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_and_a_grand_total(statistic, named, above):
    data, lines = rows(NAMES if named else GROUPS), []
    for name, group in EXACT.groupby(GROUPS):
        members, summary = [data[row] for row in group.index], [total(f"{name} Ergebnis", statistic, group)]
        lines += summary + members if above else members + summary
    assert_only_data(lines, data)
    assert_only_data([*lines, total("Gesamtergebnis", statistic)], data)


def test_groups_within_groups():
    data, lines = rows(GROUPS), []
    for half, outer in EXACT.groupby(GROUPS > "C"):
        for name, group in outer.groupby(GROUPS[outer.index]):
            lines += [*(data[row] for row in group.index), total(f"{name} Total", "sum", group)]
        lines.append(total(f"{half} Total", "sum", outer))
    assert_only_data([*lines, total("Grand Total", "sum")], data)


def test_a_footer_of_many_statistics_and_a_total_sorted_among_the_rows():
    data = rows(NAMES)
    assert_only_data(data + rows(EXACT.describe().index, EXACT.describe().round(3)), data)
    assert_only_data([*data[:20], total("World", "sum"), *data[20:]], data)


def test_totals_as_spreadsheets_show_them():
    data, sums = rows(GROUPS), EXACT.sum()
    for last in (
        total("T", "sum", digits=0),
        ["T", *(f"{value:.2E}" for value in sums)],
        ["T", sums.qty, sums.y / sums.qty, sums.y],
        ["T", "", "", sums.y],
        ["", "Toplam", sums.cost, sums.y],
    ):
        assert_only_data([*data, last], data)


def test_a_total_that_is_out_of_date_is_pointed_out_and_hides_no_other():
    lines = []
    for name, group in NUMBERS.groupby(GROUPS):
        lines += [*rows([name] * len(group), group), total(f"{name} Total", "sum", group * (2 if name == "C" else 1))]
    table = read(lines)
    assert len(table) == 37 and "Kept what may be a total, mean or extreme: row 20" in str(table)
    np.testing.assert_array_equal(read(lines, totals="drop").y, NUMBERS.y)
    assert len(read(lines, totals="keep")) == len(lines)


@pytest.mark.parametrize("name", ["Max", "Total", "Count", "Total Recall", "Min"])
def test_a_name_makes_no_total(name):
    for labels in (NAMES, GROUPS):
        table = read(rows([*labels[:-1], name]))
        assert len(table) == 36 and "--totals" not in str(table)


def test_a_total_adds_no_level_and_no_unlabelled_row():
    table = read([*rows(GROUPS), ["T", *EXACT.sum()[:2], ""]])
    assert len(table.unlabelled) == 0 and "c0=T" not in table.inputs


STEPS = np.arange(40.0)
ORDINARY = {
    "a line": np.c_[STEPS, 2 * STEPS, 3 * STEPS],
    "a line about zero": np.c_[STEPS[:21] - 10, 2 * STEPS[:21] - 20],
    "doubling": np.c_[STEPS, 2**STEPS, 3 * 2**STEPS],
    "a period": np.c_[STEPS, 5 + np.sin(2 * np.pi * STEPS / 39)],
    "a grid": [(a / 7, b / 7, a + b > 60) for a in range(60) for b in range(60)],
    "all ones last": np.vstack([rng.integers(0, 2, (30, 12)), np.ones(12)]),
    "the largest last": NUMBERS.apply(np.sort),
    "the largest twice": NUMBERS.apply(np.sort).iloc[[*range(36), 35]],
    "every row twice": np.repeat(NUMBERS.to_numpy(), 2, axis=0),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_rows_stay(name):
    table = read(np.asarray(ORDINARY[name], dtype=float))
    assert not len(table.dropped_rows) and "--totals" not in str(table)


@pytest.mark.parametrize("top", [2, 6, 100])
def test_random_small_tables_lose_no_row(top):
    draws = np.random.default_rng(top)
    for _ in range(12):
        values = draws.integers(0, top, (draws.integers(15, 40), draws.integers(2, 6)))
        for ordered in (values, np.sort(values, axis=0)):
            assert not len(read(ordered).dropped_rows)


@pytest.mark.parametrize("last", ["Total", "Total,,,", ",".join(map(str, total("Total", "sum")))])
def test_thousands_of_last_rows(last):
    text = pd.DataFrame(rows(GROUPS)).add_prefix("c").to_csv(index=False) + f"{last}\n" * 8000
    np.testing.assert_array_equal(qn.read_table(io.StringIO(text)).y, NUMBERS.y)


def test_a_mean_among_further_inputs_is_a_point_like_any_other():
    table = qn.read_table(EXACT)
    assert len(table.encode(pd.concat([EXACT, EXACT.mean().to_frame().T]))) == len(EXACT) + 1
    data = rows(GROUPS)
    further = pd.DataFrame([*data, total("all", "sum")]).add_prefix("c")
    assert len(read(data).encode(further)) == len(data)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_subtotals_away_from_their_groups(is_sorted):
    labels = np.repeat(list("ABC"), 12)
    sums = [total(f"{label} Total", "sum", EXACT[labels == label]) for label in "ABC"]
    lines = [*rows(labels), *sums, total("Total", "sum")]
    table = read(sorted(lines, key=lambda line: line[2]) if is_sorted else lines)
    np.testing.assert_array_equal(np.sort(table.y), np.sort(NUMBERS.y))
