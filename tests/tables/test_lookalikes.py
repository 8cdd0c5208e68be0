"""Files that could be read in two ways, and small files that describe huge tables."""

import io

import numpy as np
import pandas as pd
import pytest

import quenched as qn

rng = np.random.default_rng(0)
A, Y = rng.integers(10, 99, 20) + rng.integers(10, 99, 20) / 100, rng.uniform(100, 199, 20).round(2)
MINUTES = rng.integers(8 * 60, 18 * 60, 20)


def read(lines, **options):
    return qn.read_table(io.StringIO("\n".join(lines)), **options)


def commas(gap):
    return [f"{a:.2f}{gap}{y:.2f}".replace(".", ",") for a, y in zip(A, Y, strict=True)]


@pytest.mark.parametrize("top", ["a y", "# a y", "Results, 2024\na y", "dose rate  body mass", "a y\nkg m"])
@pytest.mark.parametrize("gap", [" ", "   ", "\t"])
def test_the_header_shows_where_cells_end(top, gap):
    np.testing.assert_array_equal(read([top, *commas(gap)]).y, Y)


def test_the_same_rows_under_three_names_or_none():
    assert read(["a,b,y", *commas(" ")]).columns == ("a", "b")
    with pytest.raises(qn.InputError, match="--delimiter space"):
        read(commas(" "))
    np.testing.assert_array_equal(read(commas(" "), delimiter="space").y, Y)


@pytest.mark.parametrize("form", ["{}:{:02}", "{:02}:{:02}", "{}:{:02}:00"])
@pytest.mark.parametrize("minutes", [MINUTES, 720 + MINUTES % 60])
def test_times_are_not_libsvm(form, minutes):
    table = read([f"{a} " + form.format(*divmod(time, 60)) for a, time in zip(A, minutes, strict=True)])
    np.testing.assert_allclose(table.y * 24 * 60, minutes)


def test_libsvm_that_looks_like_times():
    table = read([f"{a} 1:{10 + time % 50} 2:{10 + time % 37}" for a, time in zip(A, MINUTES, strict=True)])
    assert table.inputs == ("x1", "x2") and "--format text" in str(table)
    flags = read([f"{a} {time % 3 + 1}:1" for a, time in zip(A, MINUTES, strict=True)])
    assert flags.inputs == ("x1", "x2", "x3") and "--format" not in str(flags)


@pytest.mark.parametrize(
    "values",
    [
        [0.3, 0.1 + 0.2] * 10,
        [1e200 * 0.3, 1e200 * (0.1 + 0.2)] * 10,
        [1, 0.999999999999999] * 10,
        (A / 7 + 1) - A / 7,
        np.array([0.3, 0.30000004] * 10, dtype=np.float32),
    ],
)
def test_rounding_errors_are_no_input(values):
    frame = pd.DataFrame({"c": values, "a": A, "y": Y})
    assert qn.read_table(frame).left_out == {"c": "constant"}
    assert not qn.read_table(frame, keep="c").X[:, 0].any()
    with pytest.raises(qn.InputError, match="only one class or value"):
        qn.read_table(frame, target="c")


@pytest.mark.parametrize("values", [1e15 + MINUTES % 3, 1e9 + A / 1000, A * 1e-300])
def test_small_differences_are_an_input(values):
    assert qn.read_table(pd.DataFrame({"c": values, "a": A, "y": Y})).columns == ("c", "a")


@pytest.mark.parametrize("delimiter", "\t |,")
def test_a_point_that_may_group_thousands_is_reported(delimiter):
    cells = ["y", "122.330", "64.950", "950", "77.125", "31.400", "800"]
    lines = [f"{x}{delimiter}{cell}" for x, cell in zip("x314159", cells, strict=True)]
    assert "Read '122.330' in column 'y' as 122.33 (see --decimal)" in str(read(lines))
    assert read(lines, decimal="comma").y[:3].tolist() == [122330, 64950, 950]
    assert "--decimal" not in str(read(lines, decimal="point"))


def test_a_huge_index_costs_nothing():
    def lines(index):
        return [f"{row % 2} 1:{A[row]} {index}:{Y[row]}" for row in range(20)]

    np.testing.assert_array_equal(read(lines(2_000_000_000)).X, read(lines(2)).X)
    with pytest.raises(qn.InputError, match="limit of 2147483647"):
        read(lines(2**40))


def test_tables_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr("quenched.tables.raw.MAX_CELLS", 300)
    libsvm = "".join(f"1 {index}:0.5\n" for index in range(20))
    arff = "@relation t\n" + "".join(f"@attribute a{index} real\n" for index in range(20)) + "@data\n" + "{0 1}\n" * 20
    frame = pd.DataFrame(np.zeros((20, 20))).add_prefix("a")
    for content in (libsvm.encode(), arff.encode(), frame.to_parquet(), frame.to_csv().encode()):
        with pytest.raises(qn.InputError, match="the limit is 300 cells"):
            qn.read_table(io.BytesIO(content))


def test_residues_are_constant_and_nanoseconds_are_not():
    count = np.arange(20)
    columns = {"residue": count % 2 * (0.1 + 0.2 - 0.3), "moment": 17 * 10**17 + count % 2 * 90_000}
    table = qn.read_table(pd.DataFrame({**columns, "charge": np.cos(count) * 1e-19, "y": np.sin(count)}))
    assert table.left_out == {"residue": "constant"}


def test_lap_times_are_not_taken_for_libsvm_in_silence():
    text = "".join(f"{np.sin(k) + 2:.2f} 1:{20 + k}.45\n" for k in range(20))
    assert any("--format" in note for note in qn.read_table(io.StringIO(text)).notes)
