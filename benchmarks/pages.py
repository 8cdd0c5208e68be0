"""Markdown tables, and the marked places in the docs where they go."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def markdown(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table with these headers and rows."""
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (headers, ["---"] * len(headers), *rows))


def rewrite(page: str, tables: Mapping[str, str]) -> None:
    """Replace what stands between <!-- NAME --> and <!-- end --> on a page, for each table."""
    text = (DOCS / page).read_text(encoding="utf-8")
    for name, table in tables.items():
        place = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if place is None:
            raise SystemExit(f"docs/{page} has no place for the table {name!r}.")
        text = f"{text[: place.start(1)]}\n{table}\n\n{text[place.end(1) :]}"
    (DOCS / page).write_text(text, encoding="utf-8")
