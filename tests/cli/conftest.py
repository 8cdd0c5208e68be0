import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from quenched.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command in this process, in a folder with two small tables, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUENCHED_DEBUG", "")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal([0, 5, -2], [1, 10, 0.1], (80, 3)).round(4), columns=["a", "b", "c"])
    field = np.sin(frame.a) + frame.b / 20 + 0.3 * rng.normal(size=80)
    frame.assign(price=(100 + 30 * field).round(2)).to_csv("numbers.csv", index=False)
    frame.assign(kind=np.where(field > 0.2, "yes", "no")).to_csv("classes.csv", index=False)

    def run(*words, code=0):
        returned = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert returned == code, err
        assert "Traceback" not in err and "unexpected" not in err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in words and out else None)

    return run
