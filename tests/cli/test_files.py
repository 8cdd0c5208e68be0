"""The flags that say how to read a table, and outputs on a disk that fills up."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from quenched.cli.outputs import PLOT_SUFFIXES, TABLE_SUFFIXES

FIXED = ["--set", "noise=0.2", "--length-scale", "2"]

# Each file is written once in full, and then again with room for all but its last bytes.
CUT_SHORT = """
import os, resource, sys
from pathlib import Path
from quenched.cli import main

soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
for words in map(str.split, sys.argv[1:]):
    path = Path(words[-1])
    assert main(words) == 0
    good = path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) - 50, hard))
    code = main(words)
    resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    print("outcome", path, code, path.read_bytes() == good)
"""


def test_reading_flags_reach_the_table_and_the_repeated_command(command):
    frame = pd.read_csv("numbers.csv")
    frame.loc[80] = frame.sum()
    frame.insert(0, "region", ["NA", "EU"] * 40 + ["Summe"])
    frame.to_csv("regions.csv", index=False)
    assert command("loo", "regions.csv", *FIXED, "--json").json["table"]["rows"] == 40
    result = command("loo", "regions.csv", *FIXED, "--not-missing", "NA", "--totals", "keep", "--json").json
    assert result["table"]["rows"] == 81
    assert "--not-missing NA --totals keep" in result["command"]


def test_no_output_is_replaced_by_part_of_one(command):
    pytest.importorskip("resource")
    loo = " ".join(["loo", "numbers.csv", *FIXED])
    commands = [f"{loo} --output out{suffix}" for suffix in TABLE_SUFFIXES]
    commands += [f"{loo} --plot out{suffix}" for suffix in PLOT_SUFFIXES if suffix not in (".jpeg", ".tiff")]
    before = set(os.listdir())
    done = subprocess.run([sys.executable, "-c", CUT_SHORT, *commands], capture_output=True, encoding="utf-8")
    outcomes = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("outcome")]
    names = [words.split()[-1] for words in commands]
    assert outcomes == [[name, "2", "True"] for name in names], done.stderr
    assert "Traceback" not in done.stderr and done.stderr.count("Cannot write") == len(outcomes)
    assert {path.name for path in Path().iterdir()} - before == set(names)
