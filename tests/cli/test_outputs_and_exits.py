import csv
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest

import quenched as qn

FIXED = ["--set", "noise=0.2", "--length-scale", "2"]
AWKWARD = ["=1+1", "<b>", "$x_", "$a$ & $b^$"]


def test_help_teaches_and_imports_nothing_heavy():
    script = (
        "import sys; from quenched.cli import main\n"
        "codes = [main([*words, '--help']) for words in ([], ['curve'], ['loo'], ['select'])]\n"
        "print(codes, sorted({'sympy', 'numpy', 'pandas', 'matplotlib'} & set(sys.modules)))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.endswith("[0, 0, 0, 0] []\n") and out.count("mydata.csv") > 8


def test_version_and_misuse(command):
    assert command("--version").out == f"quenched {qn.__version__}\n"
    assert "where to start" in command(code=2).err
    assert "invalid choice" in command("crve", code=2).err


def test_a_closed_pipe_is_no_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "quenched", "loo", "numbers.csv", *FIXED, "--output", "kept.csv"]
    result = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 141 and "rror" not in result.stderr.replace("errors are", "")
    assert len(pd.read_csv("kept.csv")) == 80


@pytest.mark.parametrize(("stage", "after", "sizes"), [("solving", 2, [10, 20]), ("simulating", 1, [10, 20, 40])])
@pytest.mark.parametrize("as_json", [False, True])
def test_ctrl_c_shows_the_sizes_done_and_writes_no_file(command, monkeypatch, stage, after, sizes, as_json):
    @contextmanager
    def interrupting(label, unit):
        def progress(done, total):
            if label == stage and done >= after:
                raise KeyboardInterrupt

        yield progress

    monkeypatch.setattr("quenched.cli.curve_run.progress_bar", interrupting)
    Path("old.csv").write_text("kept", encoding="utf-8")
    options = ["--sizes", "10,20,40", "--simulate", 4, "--output", "old.csv", *["--json"] * as_json]
    result = command("curve", "numbers.csv", *FIXED, *options, code=130)
    lines = [line.split() for line in result.out.splitlines() if line.strip()]
    assert (result.json["sizes"] if as_json else [int(line[0]) for line in lines if line[0].isdigit()]) == sizes
    assert "Interrupted" in result.err and Path("old.csv").read_text(encoding="utf-8") == "kept"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--output", "numbers.csv"], "overwrite the input"),
        (["--output", "link.csv"], "overwrite the input"),
        (["--unlabelled", "classes.csv", "--rows-output", "./classes.csv"], "overwrite the input"),
        (["--output", "absent/a.csv"], "does not exist"),
        (["--output", "folder.csv"], "a folder"),
        (["--output", "a.doc"], ".xlsx"),
        (["--output", ""], "name of a file"),
        (["--plot", "curve"], ".png"),
        (["--plot", "a.png", "--relations-plot", "./a.png"], "its own file"),
    ],
)
def test_bad_output_paths_are_refused_before_the_table_is_read(command, options, message):
    os.link("numbers.csv", "link.csv")
    os.mkdir("folder.csv")
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    result = command("curve", "numbers.csv", *options, code=2)
    assert message in result.err and "Read" not in result.err
    assert before == {path: path.stat().st_mtime_ns for path in Path().iterdir()}


def test_a_write_that_fails_leaves_the_old_file(command, monkeypatch):
    def half_written(self, path, **_):
        Path(path).write_text("half", encoding="utf-8")
        raise OSError(28, "No space left on device")

    Path("old.csv").write_text("kept", encoding="utf-8")
    monkeypatch.setattr(pd.DataFrame, "to_csv", half_written)
    result = command("loo", "numbers.csv", *FIXED, "--output", "old.csv", code=2)
    assert "No space" in result.err and "Leave-one-out" in result.out
    assert Path("old.csv").read_text(encoding="utf-8") == "kept" and len(os.listdir()) == 3


@pytest.mark.parametrize("name", AWKWARD)
def test_names_stay_text_in_plots(command, name):
    pd.read_csv("numbers.csv").rename(columns={"price": name}).to_csv("odd.csv", index=False)
    import matplotlib

    words = {"=1+1": ["select", *FIXED[2:]], "<b>": ["loo", *FIXED]}.get(name, ["curve", *FIXED, "--sizes", "10,20"])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert name in command(words[0], "odd.csv", *words[1:], "--plot", "plot.svg").out
    assert any(f"'{name}' in odd.csv" in text for text in ElementTree.parse("plot.svg").getroot().itertext())


def test_names_and_labels_stay_text_in_spreadsheets(command):
    frame = pd.read_csv("classes.csv")
    frame.insert(0, "id", [f"=A{row}" for row in range(80)])
    frame["=1+1"] = frame.pop("kind").map({"yes": "@SUM(1)", "no": "-1"})
    frame.to_csv("odd.csv", index=False)
    for path in ("out.xlsx", "out.csv"):
        command("loo", "odd.csv", "--categorical", "=1+1", "--length-scale", 2, "--output", path)
    book = openpyxl.load_workbook("out.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert "f" not in {cell.data_type for cell in cells} and book["result"]["B2"].value == "=A0"
    with open("out.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["name"] == "'=A0" and {row["label"] for row in rows} == {"'@SUM(1)", "-1"}
