"""The two papers' equations, and what the README and the docs must say of them."""

import re
from collections import Counter

from helpers import ROOT

COUNTS = {"J": 73, "JA.": 8, "JB.": 17, "JC.": 3, "JD.": 15, "N": 20}
EQUATIONS = {f"{prefix}{number}" for prefix, count in COUNTS.items() for number in range(1, count + 1)}


def _page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def assert_the_pages_count_right(records):
    """`records` are the objects of `quenched verify derivations --json`."""
    numbered = [record for record in records if record["id"] in EQUATIONS]
    scopes = Counter(record["scope"] for record in numbered)
    assert len(numbered) == 136
    readme = " ".join(_page("README.md").split())
    assert (
        f"{scopes['general']} are proved in general, {scopes['instance']} are proved for an instance, "
        f"{scopes['numeric']} are checked numerically, and {scopes[None]} are definitions" in readme
    )

    rows = re.findall(r"^\| `?(\w+)`? \| (\d+) \| (\d+) \| (.*) \|$", _page("docs/verification.md"), re.MULTILINE)
    stated = {name: (int(count), int(errata), set(ids.split(", "))) for name, count, errata, ids in rows}
    for scope in scopes:
        own = [record for record in numbered if record["scope"] == scope]
        errata = sum(record["status"] == "erratum" for record in own)
        assert stated[scope or "Definition"] == (len(own), errata, {record["id"] for record in own})

    kinds = Counter({record["erratum"]: record["erratum_kind"] for record in records if "erratum" in record}.values())
    assert f"{kinds['misprint']} misprints and {kinds['convention']} clash of conventions" in readme
