import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import quenched as qn

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": rng.normal(size=24).round(2), "b": rng.normal(size=24).round(2), "y": ["no", "yes"] * 12})


def read(frame, sep=",", **options):
    return qn.read_table(io.StringIO(frame.to_csv(index=False, sep=sep)), **options)


def changed(column, cells):
    frame = FRAME.astype(object)
    for row, value in cells.items():
        frame.loc[row - 1, column] = value
    return frame


def test_incomplete_rows_are_dropped_and_keep_their_numbers():
    table = read(changed("a", {2: "?", 5: "NA", 6: "", 9: "#DIV/0!"}))
    assert table.dropped_rows.tolist() == [2, 5, 6, 9]
    assert table.rows[:5].tolist() == [1, 3, 4, 7, 8]
    assert "Dropped 4 of 24 rows" in str(table)
    kept = FRAME.a.to_numpy()[table.rows - 1]
    np.testing.assert_allclose(table.X[:, 0], (kept - kept.mean()) / kept.std())


def test_a_gap_in_a_column_that_is_left_out_costs_no_row():
    assert len(read(changed("a", {2: "?", 3: "oops"}), drop="a")) == 24


def test_codes_for_missing_values():
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.index == 3, -999))
    for table in (read(frame, missing="-999.0"), read(frame, missing=-999), qn.read_table(frame, missing=[-999])):
        assert table.dropped_rows.tolist() == [4]


@pytest.mark.parametrize("row", [1, 7, 24])
@pytest.mark.parametrize("word", ["oops", "1.2.3", "<0.5", "3 kg", "12_3", "1,5"])
def test_a_stray_word_is_reported_with_its_row(row, word):
    frame = changed("b", {row: word})
    with pytest.raises(qn.InputError, match=rf"'b' holds numbers, but has '{word}' in row {row} \(line {row + 1}\)"):
        read(frame)
    assert read(frame, missing=word).dropped_rows.tolist() == [row]


def test_a_stray_word_among_few_values_does_not_make_categories():
    frame = FRAME.assign(b=["0", "1", "2"] * 7 + ["0", "1", "two"])
    with pytest.raises(qn.InputError, match="'two' in row 24"):
        read(frame)
    assert read(frame, categorical="b").inputs == ("a", "b=0", "b=1", "b=2", "b=two")
    assert read(FRAME.assign(b=["2", "4", "more"] * 8)).inputs == ("a", "b=2", "b=4", "b=more")


def test_columns_left_out_and_kept():
    frame = FRAME.assign(n=range(1, 25), name=[f"p{i}" for i in range(24)], same=1, user_id=rng.permutation(900)[:24])
    frame["sparse"] = [1.5, 2.5, *[None] * 22]
    table = read(frame, target="Y")
    assert table.columns == ("a", "b")
    assert set(table.left_out) == {"n", "name", "same", "user_id", "sparse"}
    assert all(f"'{name}'" in str(table) for name in table.left_out)
    kept = read(frame, target=3, keep="n,same", drop=["a"])
    assert kept.columns == ("b", "n", "same")
    assert not kept.X[:, 2].any()


def test_a_count_is_kept_when_it_is_the_only_input():
    assert read(pd.DataFrame({"k": range(24), "y": FRAME.a})).columns == ("k",)


@pytest.mark.parametrize("labels", [("no", "Yes", "NO", "yes."), (2, 4, 2, 4), ("-", "+", "-", "+"), (False, True) * 2])
def test_two_classes_become_signs(labels):
    table = read(FRAME.assign(y=labels * 6), standardize_target=True)
    assert table.y.tolist() == [-1, 1] * 12


def test_one_against_the_rest_and_numeric_targets():
    assert read(FRAME.assign(y=list("abc") * 8), positive="B").y.tolist() == [-1, 1, -1] * 8
    assert read(FRAME.assign(y=[1.0, 2.0, 3.0] * 8), positive=3).y.tolist() == [-1, -1, 1] * 8
    assert read(FRAME, positive="no").classes == ("yes", "no")
    assert read(FRAME.assign(y=[0, 1] * 12), numeric_target=True).y.tolist() == [0, 1] * 12


@pytest.mark.parametrize("size", [1e-200, 1.0, 1e200])
def test_standardising_at_any_magnitude(size):
    table = qn.read_table(FRAME.assign(a=FRAME.a * size, y=FRAME.b * size), standardize_target=True)
    np.testing.assert_allclose([table.X.std(axis=0)[0], table.y.std()], 1)
    np.testing.assert_allclose((table.target_mean + table.target_scale * table.y) / size, FRAME.b, atol=1e-12)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME.assign(y=list("abc") * 8), {}, "3 classes.*--positive"),
        (changed("y", {4: "yse"}), {}, r"'yse' \(row 4"),
        (FRAME.assign(y="same"), {}, "only one class"),
        (changed("a", {3: "-inf"}), {}, "infinite in row 3"),
        (changed("a", {3: "1e999"}), {}, "infinite in row 3"),
        (FRAME[:3], {}, "too few rows"),
        (FRAME[:0], {}, "no rows"),
        (FRAME[["a"]], {}, "only one column"),
        (FRAME.assign(a=1, b=2), {}, "no column is left"),
        (FRAME, {"target": "bb"}, "Did you mean 'b'"),
        (FRAME, {"positive": "maybe"}, "labels are 'no', 'yes'"),
        (FRAME, {"target": "a", "drop": "a"}, "also the target"),
        (FRAME, {"variables": {"w": "y"}, "target": "a"}, "needs numbers"),
        (FRAME, {"decimal": "dot"}, "decimal must be"),
        (FRAME, {"header": 99}, "past the end"),
        (FRAME, {"encoding": "martian"}, "not known"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(qn.InputError, match=message):
        read(frame, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,b\n" + b"1,5,2,5\n3,5,4,1\n" * 4, "2 names, but the rows below it have 4"),
        (b"a,b\n" + b"1,2\n3,4\n" * 4 + b"1,234,5\n1,2\n", "line 10 has 3 cells"),
        (b'a,b\n1,2\n"3,4\n' + b"5,6\n" * 8, "line 3 has a quotation mark"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"PAR1\x15 cut short", "Parquet"),
        (b'[{"a": 1}]', "JSON"),
        (bytes(range(256)) * 4, "not a text table"),
    ],
)
def test_files_that_are_no_table(content, message):
    with pytest.raises(qn.InputError, match=message):
        qn.read_table(io.BytesIO(content))


def test_paths_that_are_no_file(tmp_path):
    for source, message in [(tmp_path / "absent", "no file"), (tmp_path, "folder"), (3, "not int")]:
        with pytest.raises(qn.InputError, match=message):
            qn.read_table(source)


def test_ambiguous_numbers_name_the_option_that_settles_them():
    frame = pd.DataFrame({"x": [3, 1, 4, 1, 5, 9], "y": ["1.234", "2.500", "850", "3.125", "1.001", "7.750"]})
    with pytest.raises(qn.InputError, match=r"could be 1\.234 or 1234.*--decimal"):
        read(frame, sep=";")
    assert read(frame, sep=";", decimal="comma").y[:3].tolist() == [1234, 2500, 850]
    assert read(frame, sep=";", decimal="point").y[:3].tolist() == [1.234, 2.5, 850]
    assert read(frame.assign(x=["0,5", "1,5"] * 3), sep=";").y[0] == 1234


def test_ambiguous_dates_name_the_option_that_settles_them():
    frame = FRAME[:6].assign(a=[f"0{day}/0{7 - day}/2024" for day in range(1, 7)])
    with pytest.raises(qn.InputError, match="--dates day-first"):
        read(frame)
    assert np.all(np.diff(read(frame, dates="month-first").X[:, 0]) > 0)
    assert np.all(np.diff(read(frame, dates="day-first").X[:, 0]) < 0)


def test_a_short_row_is_never_read_with_its_cells_shifted():
    lines = FRAME.to_csv(index=False).split("\n")
    lines[5] = lines[5].split(",", 1)[1]
    assert qn.read_table(io.StringIO("\n".join(lines))).dropped_rows.tolist() == [5]


def test_tables_of_words_with_and_without_a_header():
    frame = pd.DataFrame({"colour": ["red", "green", "blue"] * 8, "size": ["s", "s", "l", "l"] * 6, "y": FRAME.y})
    for header in (True, False):
        assert qn.read_table(io.StringIO(frame.to_csv(index=False, header=header))).X.shape == (24, 5)


def test_row_variables_unlabelled_rows_and_further_inputs():
    frame = changed("y", {1: "", 2: "?"}).assign(w=np.linspace(1, 2, 24), kind=list("uv") * 12)
    table = read(frame, target="y", variables={"weight": "w"})
    np.testing.assert_allclose(table.pool().variables["weight"], frame.w[2:])
    further = table.encode(frame[["kind", "b", "a"]])
    np.testing.assert_allclose(further, np.vstack([table.unlabelled, table.X]))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(table)).X, table.X)


def test_a_frame_is_left_as_it_was_and_lends_its_index():
    frame = FRAME.set_axis([f"r{i}" for i in range(24)])
    before = frame.copy()
    assert qn.read_table(frame, standardize_target=True).row_names[:2] == ("r0", "r1")
    pd.testing.assert_frame_equal(frame, before)


CELLS = st.sampled_from(
    ["1", "2.5", "-3", "1,234", "1.234", "", "?", "a", "B", '"', "1/2/2020", "#", "Total", "inf", " "]
)


@settings(max_examples=150, deadline=None)
@given(st.lists(st.lists(CELLS, min_size=1, max_size=3), max_size=12), st.sampled_from(",;\t "))
def test_any_text_gives_finite_numbers_or_a_message(rows, delimiter):
    try:
        table = qn.read_table(io.StringIO("\n".join(map(delimiter.join, rows))))
    except qn.InputError as error:
        assert str(error)
    else:
        assert np.isfinite(table.X).all() and np.isfinite(table.y).all()


def test_awkward_headers_and_first_cells():
    aligned = FRAME.to_csv(index=False, header=False).replace(",", "  ")
    for top in ("Sepal length  Sepal width  Kind\n", "My flower data\nSepal_length Sepal_width Kind\n"):
        assert qn.read_table(io.StringIO(top + aligned)).target == "Kind"
    assert read(FRAME.assign(a=["#ff0", "#00f", "#0f0"] * 8)).X.shape == (24, 4)
    counts = "".join(f"{i % 3},{(i + 1) % 2},{(i + 2) % 5}\n" for i in range(20))
    assert len(qn.read_table(io.StringIO(counts))) == 20


def test_a_column_of_measurements_stays_one_however_many_are_words():
    with pytest.raises(qn.InputError, match="--missing=unknown"):
        read(changed("a", dict.fromkeys(range(4, 20), "unknown")))
