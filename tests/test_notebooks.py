"""Every notebook runs from top to bottom in a real kernel, at reduced sizes."""

import pytest
from helpers import DATA, ROOT, data_path

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(path, as_version=4)
    if any("datasets.load" in cell.source for cell in notebook.cells if cell.cell_type == "code"):
        for name in ("boston", "abalone", "pumadyn8nm", "wisconsin", "pima", "sonar"):
            data_path(f"{name}.csv")
    assert not any(cell.get("outputs") for cell in notebook.cells), "commit notebooks without their outputs"
    monkeypatch.setenv("QUENCHED_QUICK", "1")
    monkeypatch.setenv("QUENCHED_DATA", str(DATA))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND")
    NotebookClient(
        notebook, timeout=600, kernel_name="python3", resources={"metadata": {"path": path.parent}}
    ).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(output.get("data", {}).keys() & {"image/png", "text/latex", "text/html"} for output in outputs)
