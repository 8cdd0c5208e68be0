"""Both papers as macOS and Windows decide them: each claim in a new interpreter, with the time limit that ships."""

import json

from helpers import ROOT
from ledger import assert_the_pages_count_right

from quenched.cli import main
from quenched.verification import isolation


def test_every_claim_is_decided(monkeypatch, capsys):
    monkeypatch.setattr(isolation, "CAN_FORK", False)
    code = main(["verify", str(ROOT / "derivations"), "--strict", "--json"])
    entries = json.loads(capsys.readouterr().out)
    assert [entry for entry in entries if not entry["ok"]] == []
    assert code == 0 and len(entries) > 136
    assert_the_pages_count_right(entries)
