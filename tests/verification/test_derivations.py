"""Both papers, equation by equation."""

import runpy
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import sympy
from ledger import EQUATIONS, assert_the_pages_count_right

from quenched import claims
from quenched.verification import report
from quenched.verification.deciding import CLAIM, PRINTED, decide
from quenched.verification.sides import flatten

ROOT = Path(__file__).parents[2]
# To perturb these files' claims takes minutes.
SLOW = ("j01_", "j09_", "j16_", "j35_", "j60_", "ja_", "jb01_", "jb12_", "jd_", "n_")
PATHS = sorted((ROOT / "derivations").glob("[!_]*.py"))
FILES = [
    *(pytest.param(path, True, id=path.stem, marks=[pytest.mark.slow] * path.name.startswith(SLOW)) for path in PATHS),
    *(pytest.param(path, False, id=f"{path.stem}, unperturbed") for path in PATHS if path.name.startswith(SLOW)),
]
MISPRINTS = {
    *("J13", "J43", "J45", "J57", "J63", "JA.3", "JA.6", "JA.7", "JA.8", "JB.4", "JB.5", "JB.6", "JB.10"),
    *("JD.2", "JD.9", "JD.11", "N11", "N16", "RBF-kernel", "figure-3-caption", "after-J28"),
}


@pytest.mark.parametrize(("path", "perturb"), FILES)
def test_every_claim_holds_and_every_perturbation_is_refuted(path, perturb, monkeypatch):
    def patiently(claim, perturb=False):
        """A time limit runs on the clock, which a loaded machine uses up."""
        return decide(replace(claim, time_limit=1200), perturb)

    monkeypatch.setattr(claims, "decide", patiently)
    entries = claims.run(path, perturb=perturb)
    assert entries
    assert [entry for entry in entries if not entry] == []
    for entry in entries:
        if perturb and entry.status != "definition" and not entry.expect_refuted:
            assert {verdict.status for verdict in entry.perturbed.values()} == {"refuted"}, entry


def test_all_equations_are_accounted_for_and_the_pages_are_current(monkeypatch):
    """The test above decides the claims. This one needs only their list, so it takes each at its word."""

    def on_trust(claim, perturb=False):
        if claim.proof_seconds == 1 and claim.kind != "statistical" and claim.at is None:
            parts = [part for side in (claim.first, claim.second) for _, part in flatten(side)]
            computed = any(callable(part) and not isinstance(part, sympy.Basic) for part in parts)
            assert computed, "State the scope, or it depends on what SymPy gets done in a second"
        printed = {} if claim.printed is None else {PRINTED: claims.Verdict("refuted", "")}
        return {CLAIM: claims.Verdict("proved" if claim.proof_seconds > 1 else "checked", ""), **printed}

    monkeypatch.setattr(claims, "decide", on_trust)
    monkeypatch.chdir(ROOT)
    entries = claims.run("derivations")
    assert [entry for entry in entries if entry.kind in ("error", "assertion")] == []

    numbered = [entry for entry in entries if entry.id in EQUATIONS]
    assert len(EQUATIONS) == 136
    assert sorted(EQUATIONS - {entry.id for entry in numbered}) == []
    assert [entry.id for entry in numbered if entry.expect_refuted] == []
    homes = Counter(id for id, _ in {(entry.id, entry.file) for entry in entries})
    assert [id for id, count in homes.items() if count > 1] == []
    assert len({entry.id for entry in numbered if entry.status == "definition"}) < len(EQUATIONS) / 3

    records = report.records(entries)
    assert_the_pages_count_right(records)
    general = {record["id"] for record in records if record["scope"] == "general"} & EQUATIONS
    assert len(general) >= 60 and general >= {"J19", "J22", "J24"}

    errata = [entry for entry in entries if entry.status == "erratum"]
    assert {entry.id for entry in errata} == MISPRINTS
    assert [entry.id for entry in errata if not (entry.reads and entry.should_read and entry.note)] == []
    page = runpy.run_path(str(ROOT / "derivations" / "_errata.py"))["page"](entries)
    assert (ROOT / "docs" / "errata.md").read_text(encoding="utf-8") == page, "Run python derivations/_errata.py"
