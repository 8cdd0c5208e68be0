"""A file as people save it gives the numbers of the clean one, which are worked out here without the reader."""

import gzip
import io
import re
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import quenched as qn

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "area": rng.uniform(500, 4000, 30).round(1),
        "temp": rng.normal(0, 3, 30).round(2),
        "town": rng.choice(["Köln", "New York", "Oslo"], 30),
        "price": rng.integers(90_000, 1_500_000, 30),
    }
)
CODED = np.column_stack([FRAME.area, FRAME.temp, pd.get_dummies(FRAME.town)]).astype(float)
X = (CODED - CODED.mean(axis=0)) / CODED.std(axis=0)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
GROUPED = FRAME.assign(area=FRAME.area.map("{:,.1f}".format), price=FRAME.price.map("{:,}".format))
GROUPED_TEXT = GROUPED.to_csv(index=False, sep=";")
TOTALS = f"{FRAME.area.sum():.1f},{FRAME.temp.sum():.2f}"

FORMS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n  \n,,,\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "markdown": re.sub(r"(?m)^(.+)$", r"| \1 |", f"{HEADER}\n---,---,---,---\n{BODY}".replace(",", " | ")),
    "spaces": CLEAN.replace("New York", '"New York"').replace(",", "   "),
    "no-break spaces": CLEAN.replace("New York", "New_York").replace(",", "\xa0"),
    "remark in the margin": CLEAN.replace("\n", ",\n").replace(
        BODY.split("\n")[3] + ",", BODY.split("\n")[3] + ",check"
    ),
    "numpy header": "# " + CLEAN.replace("New York", "New_York").replace(",", " "),
    "padding": CLEAN.replace(",", "  , "),
    "padded quotes": FRAME.to_csv(index=False, quoting=1).replace(",", " , "),
    "decimal comma": FRAME.to_csv(index=False, sep=";", decimal=","),
    "decimal comma, no header": FRAME.to_csv(index=False, sep=";", decimal=",", header=False),
    "quoted decimal comma": FRAME.to_csv(index=False, decimal=","),
    "thousands commas": GROUPED.to_csv(index=False),
    "thousands points": GROUPED_TEXT.translate(str.maketrans(",.", ".,")),
    "thousands spaces": GROUPED_TEXT.translate(str.maketrans(",.", "\u202f,")),
    "thousands apostrophes": GROUPED_TEXT.replace(",", "'"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "brackets": re.sub(r"-([\d.]+)", r"(\1)", CLEAN),
    "trailing minus": re.sub(r"-([\d.]+)", r"\1-", CLEAN),
    "fortran": FRAME.to_csv(index=False, float_format="%.6E").replace("E", "D"),
    "units": FRAME.assign(area=FRAME.area.map("{} m²".format), price=FRAME.price.map("${}".format)).to_csv(index=False),
    "title": "Houses, 2024\n\n" + CLEAN,
    "padded title": "Houses,2024,,\n,,,\n" + CLEAN,
    "comments": f"# exported today\n{HEADER}\n# first batch\n{BODY}",
    "group names": "Size,,Place,\n" + CLEAN,
    "units row": f"{HEADER}\nm2,°C,-,EUR\n{BODY}",
    "no header": BODY,
    "no header, a title": "Houses\n" + BODY,
    "numbered header": "0,1,2,3\n" + BODY,
    "years as header": "2019,2020,town,price\n" + BODY,
    "repeated header": CLEAN.replace(BODY.split("\n")[9], f"{HEADER}\n" + BODY.split("\n")[9]),
    "totals": CLEAN + f"Total,,,{FRAME.price.sum()}\n",
    "unlabelled totals": CLEAN + f"{TOTALS},Oslo,{FRAME.price.sum()}\n",
    "footnote": CLEAN + "\nSource: the land registry\n",
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas in the rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "pandas index": FRAME.to_csv(),
    "R row names": FRAME.to_csv(index_label=False, sep="\t"),
    "letter case": CLEAN.replace("Oslo", "OSLO", 2).replace("Köln", "Ko\u0308ln", 1),
}
ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def assert_clean(table):
    np.testing.assert_allclose(table.X, X, atol=1e-12)
    np.testing.assert_array_equal(table.y, FRAME.price)


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form):
    assert_clean(qn.read_table(io.BytesIO(FORMS[form].encode())))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings(encoding):
    table = qn.read_table(io.BytesIO(CLEAN.encode(encoding)))
    assert_clean(table)
    assert table.inputs[:3] == ("area", "temp", "town=Köln")


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "стоимость квартиры"), ("cp932", "アパートの価格")])
def test_other_scripts(encoding, name):
    content = CLEAN.replace("Köln", "Bonn").replace("price", name).encode(encoding)
    assert_clean(qn.read_table(io.BytesIO(content)))
    assert qn.read_table(io.BytesIO(content), encoding=encoding).target == name


def test_excel_with_a_title_and_other_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["About this file"]]).to_excel(book, sheet_name="notes", index=False, header=False)
        FRAME.to_excel(book, sheet_name="houses", index=False, startrow=2, startcol=1)
        book.sheets["houses"]["A1"] = "Houses"
        pd.DataFrame({"x": [1.234, 2.345, 3.456, 4.567, 150], "y": [1.125, 3.5, 2, 7, 5]}).to_excel(book, index=False)
    table = qn.read_table(path)
    assert_clean(table)
    assert "--sheet" in table.notes[0]
    other = qn.read_table(path, sheet="Sheet1", target="x")
    np.testing.assert_array_equal(other.y, [1.234, 2.345, 3.456, 4.567, 150])
    with pytest.raises(qn.InputError, match="'houses'"):
        qn.read_table(path, sheet="absent")


def test_parquet_frames_archives_and_standard_input(tmp_path, monkeypatch):
    FRAME.to_parquet(tmp_path / "no_suffix")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16")), encoding="utf-8"))
    compressed = io.BytesIO(gzip.compress(CLEAN.encode()))
    for source in (tmp_path / "no_suffix", tmp_path / "a.zip", FRAME, FRAME.convert_dtypes(), compressed, "-"):
        assert_clean(qn.read_table(source))


def test_arff():
    head = "% houses\n@RELATION h\n@attribute area integer\n@attribute temp real\n"
    head += "@attribute town {Köln, 'New York', Oslo}\n@attribute price numeric\n@data\n"
    assert_clean(qn.read_table(io.StringIO(head + BODY.replace("New York", "'New York'"))))


def test_libsvm_has_its_label_first_and_zeros_left_out():
    lines = [
        " ".join([str(y), *(f"{j}:{x}" for j, x in enumerate(row, 1) if x)])
        for y, row in zip(FRAME.price, CODED, strict=True)
    ]
    assert_clean(qn.read_table(io.StringIO("\n".join(lines))))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y 00:00", "%d %b %Y", "%B %d, %Y"])
def test_dates_become_days(form):
    days = np.random.default_rng(1).permutation(30) * 11
    dates = pd.Timestamp("2021-01-03") + pd.to_timedelta(days, unit="D")
    for source in (io.StringIO(FRAME.assign(area=dates.strftime(form)).to_csv(index=False)), FRAME.assign(area=dates)):
        table = qn.read_table(source)
        np.testing.assert_allclose(table.X[:, 0], (days - days.mean()) / days.std())
        assert "number of days" in str(table)
