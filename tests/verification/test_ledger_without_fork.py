"""Both papers as macOS and Windows decide them: each claim in a new interpreter, with the time limit that ships."""

import json

import pytest
from helpers import ROOT
from ledger import assert_the_pages_count_right

from quenched.cli import main
from quenched.verification import isolation


@pytest.fixture
def decided(monkeypatch, capsys):
    def run(path):
        monkeypatch.setattr(isolation, "CAN_FORK", False)
        code = main(["verify", str(path), "--strict", "--json"])
        entries = json.loads(capsys.readouterr().out)
        assert [entry for entry in entries if not entry["ok"]] == []
        assert code == 0
        return entries

    return run


def test_the_claims_of_one_file_are_decided(decided):
    assert len(decided(ROOT / "derivations" / "j46_regression.py")) > 5


@pytest.mark.slow
def test_every_claim_is_decided(decided):
    entries = decided(ROOT / "derivations")
    assert len(entries) > 136
    assert_the_pages_count_right(entries)
