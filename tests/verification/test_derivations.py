"""Both papers, equation by equation."""

import runpy
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from quenched import claims
from quenched.verification.deciding import CLAIM, PRINTED, decide

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "derivations").glob("[!_]*.py"))
COUNTS = {"J": 73, "JA.": 8, "JB.": 17, "JC.": 3, "JD.": 15, "N": 20}
EQUATIONS = {f"{prefix}{number}" for prefix, count in COUNTS.items() for number in range(1, count + 1)}
MISPRINTS = {
    *("J13", "J43", "J45", "J57", "J63", "JA.3", "JA.6", "JA.7", "JA.8", "JB.4", "JB.5", "JB.6", "JB.10"),
    *("JD.2", "JD.9", "JD.11", "N11", "N16", "RBF-kernel", "figure-3-caption", "after-J28"),
}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_claim_holds_and_every_perturbation_is_refuted(path, monkeypatch):
    def patiently(claim, perturb=False):
        """A time limit runs on the clock, which a loaded machine uses up."""
        return decide(replace(claim, time_limit=1200), perturb)

    monkeypatch.setattr(claims, "decide", patiently)
    entries = claims.run(path, perturb=True)
    assert entries
    assert [entry for entry in entries if not entry] == []
    for entry in entries:
        if entry.status != "definition" and not entry.expect_refuted:
            assert {verdict.status for verdict in entry.perturbed.values()} == {"refuted"}, entry


def test_all_equations_are_accounted_for_and_the_errata_page_is_current(monkeypatch):
    """The test above decides the claims. This one needs only their list, so it takes each at its word."""

    def on_trust(claim, perturb=False):
        printed = {} if claim.printed is None else {PRINTED: claims.Verdict("refuted", "")}
        return {CLAIM: claims.Verdict("checked", ""), **printed}

    monkeypatch.setattr(claims, "decide", on_trust)
    monkeypatch.chdir(ROOT)
    entries = claims.run("derivations")
    assert [entry for entry in entries if entry.kind == "error"] == []

    numbered = [entry for entry in entries if entry.id in EQUATIONS]
    assert len(EQUATIONS) == 136
    assert sorted(EQUATIONS - {entry.id for entry in numbered}) == []
    assert [entry.id for entry in numbered if entry.expect_refuted] == []
    homes = Counter(id for id, _ in {(entry.id, entry.file) for entry in entries})
    assert [id for id, count in homes.items() if count > 1] == []
    assert len({entry.id for entry in numbered if entry.status == "definition"}) < len(EQUATIONS) / 3

    errata = [entry for entry in entries if entry.status == "erratum"]
    assert {entry.id for entry in errata} == MISPRINTS
    assert [entry.id for entry in errata if not (entry.reads and entry.should_read and entry.note)] == []
    page = runpy.run_path(str(ROOT / "derivations" / "_errata.py"))["page"](entries)
    assert (ROOT / "docs" / "errata.md").read_text(encoding="utf-8") == page, "Run python derivations/_errata.py"
