"""Files as they were published, against their descriptions and against cleaned copies read without our reader."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import data_path, load_table

import quenched as qn

RAW = [
    ("housing.data", {}, "column14", 506, 13, []),
    ("breast-cancer-wisconsin.data", {}, "column11", 683, 9, ["column1"]),
    ("winequality-red.csv", {}, "quality", 1599, 11, []),
    ("Pima.tr2.csv", {}, "type", 200, 7, ["column1"]),
    ("autoMpg.arff", {}, "class", 392, 7, []),
    ("auto-mpg.data", {"target": "mpg"}, "mpg", 392, 7, ["car_name"]),
    ("prostate.data", {"target": "lpsa", "drop": "train"}, "lpsa", 97, 8, ["column1", "train"]),
    ("Advertising.csv", {}, "Sales", 200, 3, ["obs"]),
    ("yacht_hydrodynamics.data", {}, "Residuary resistance per unit weight of displacement", 308, 6, []),
    ("heart_scale", {}, "label", 270, 13, []),
]


@pytest.mark.parametrize(("name", "options", "target", "rows", "columns", "left_out"), RAW)
def test_target_rows_and_columns(name, options, target, rows, columns, left_out):
    table = qn.read_table(data_path(f"raw/{name}"), **options)
    assert (table.target, len(table), len(table.columns), list(table.left_out)) == (target, rows, columns, left_out)


def test_every_raw_file_is_listed():
    assert {path.name for path in data_path("raw").iterdir()} == {case[0] for case in RAW}


@pytest.mark.parametrize(
    ("path", "clean"),
    [
        ("raw/housing.data", "boston"),
        ("raw/breast-cancer-wisconsin.data", "wisconsin"),
        ("raw/winequality-red.csv", "wine_red"),
        ("raw/yacht_hydrodynamics.data", "yacht"),
        *[(f"{name}.csv", name) for name in ("abalone", "ionosphere", "pima", "sonar", "california")],
    ],
)
def test_same_numbers_as_the_clean_copy(path, clean):
    table = qn.read_table(data_path(path))
    X, y = load_table(clean)
    if clean == "abalone":  # pandas puts the coded column last
        X = np.roll(X, 3, axis=1)
    np.testing.assert_allclose(table.X, X, atol=1e-9)
    np.testing.assert_allclose(table.y, y)


def test_the_two_copies_of_auto_mpg_agree():
    arff = qn.read_table(data_path("raw/autoMpg.arff"))
    text = qn.read_table(data_path("raw/auto-mpg.data"), target=1, categorical=["cylinders", "model_year", "origin"])
    np.testing.assert_allclose(np.sort(arff.y), np.sort(text.y))
    np.testing.assert_allclose(np.sort(arff.X, axis=0), np.sort(text.X, axis=0), atol=1e-9)


def test_a_target_that_is_not_last_is_pointed_out():
    with pytest.raises(qn.InputError, match=r"--target.*'mpg'"):
        qn.read_table(data_path("raw/auto-mpg.data"))
    assert "train/test flag" in str(qn.read_table(data_path("raw/prostate.data")))


@pytest.fixture
def openml(monkeypatch, tmp_path):
    """Stand in for OpenML, with no local folder."""
    monkeypatch.setenv("QUENCHED_DATA", str(tmp_path))
    return lambda fetch: monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("boston", (506, 13)),
        ("abalone", (4177, 10)),
        ("pumadyn8nm", (8192, 8)),
        ("wisconsin", (683, 9)),
        ("pima", (532, 7)),
        ("sonar", (208, 60)),
    ],
)
def test_benchmarks_have_the_papers_shapes(name, shape, monkeypatch):
    monkeypatch.setenv("QUENCHED_DATA", str(data_path(f"{name}.csv").parent))
    table = qn.datasets.load(name, download=False)
    assert table.X.shape == shape
    assert table.pool().binary if table.classes else table.y.std() == pytest.approx(1)


def test_no_folder_is_searched_but_the_one_named(tmp_path, monkeypatch):
    (tmp_path / "shared/data").mkdir(parents=True)
    (tmp_path / "shared/data/sonar.csv").touch()
    (tmp_path / "checkout/notebooks").mkdir(parents=True)
    monkeypatch.delenv("QUENCHED_DATA", raising=False)
    for folder in ("checkout", "checkout/notebooks"):
        monkeypatch.chdir(tmp_path / folder)
        assert not qn.datasets.available("sonar")
        with pytest.raises(qn.InputError, match="QUENCHED_DATA is not set"):
            qn.datasets.load("sonar", download=False)
    monkeypatch.setenv("QUENCHED_DATA", str(tmp_path / "shared/data"))
    assert qn.datasets.available("sonar") and not qn.datasets.available("pima")


def test_pima_from_openml_is_cut_down_to_the_papers_rows(openml):
    names = ["preg", "plas", "pres", "skin", "insu", "mass", "pedi", "age"]
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (768, 8)), columns=names)
    frame.loc[:235, "skin"] = 0
    labels = pd.Series(["tested_negative", "tested_positive"] * 384, name="class", dtype="category")
    openml(lambda **_: SimpleNamespace(data=frame, target=labels))
    table = qn.datasets.load("pima")
    assert table.X.shape == (532, 7) and table.y[:2].tolist() == [-1, 1]
    with pytest.raises(qn.InputError, match="paper's table has 208 and 60"):
        qn.datasets.load("sonar")


def test_neither_folder_nor_network(openml):
    def fail(**_):
        raise OSError("no route")

    openml(fail)
    with pytest.raises(qn.InputError, match=r"no route.*QUENCHED_DATA"):
        qn.datasets.load("boston")
    with pytest.raises(qn.InputError, match="The names are boston"):
        qn.datasets.load("iris")
