"""Write docs/errata.md from the claim files. Run it from the top of the repository: python derivations/_errata.py"""

from pathlib import Path

from quenched import claims

HEAD = """\
# Errata

These are faults in the text we worked from, a machine-read copy of the two papers, so any of them may be the
copy's and not the authors'. For each, `quenched verify derivations` refutes the printed form, and proves or checks
the corrected one. J and N are the papers of [Verification](verification.md#the-two-papers).

A row is one cause, however many equations it touches. A *misprint* is wrong in the notation around it. A *convention*
is right by itself, but gives a symbol another meaning than the rest of the paper does.

`python derivations/_errata.py` writes this page from the claim files.

"""


def page(entries):
    return HEAD + claims.errata(entries) + "\n"


if __name__ == "__main__":
    entries = claims.run("derivations")
    if failed := [entry for entry in entries if not entry]:
        raise SystemExit("\n".join(["The page was not written, because these claims do not hold:", *map(repr, failed)]))
    Path("docs/errata.md").write_text(page(entries), encoding="utf-8")
