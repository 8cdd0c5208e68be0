"""The examples in the docs run, their links lead somewhere, and every public name is in them."""

import re
import runpy
import subprocess
import sys

import pytest
from helpers import ROOT

import quenched as qn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::quenched.TheoryWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)))
    try:
        assert runpy.run_path(str(script))["__file__"] == str(script)
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+\.\w+|[\w./-]+/)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_loads_and_is_documented():
    interface = (ROOT / "docs" / "interface.md").read_text()
    assert [name for name in qn.__all__ if not re.search(rf"`(qn\.)?{name}\b", interface)] == []
    assert all(getattr(qn, name) is not None for name in qn.__all__)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, quenched; print(sorted({'sympy', 'pandas', 'matplotlib', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
