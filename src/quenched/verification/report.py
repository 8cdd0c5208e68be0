"""Entries as a table, as JSON, as a Markdown report and as a list of errata."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath

from quenched.numerics.precise import as_decimal
from quenched.support.display import printable
from quenched.verification.recording import ERRATUM, Entry, merge
from quenched.verification.verdict import REFUTED, Verdict


def _status(entry: Entry) -> str:
    return "refuted, as expected" if entry.status == REFUTED and not entry.failed else entry.status


def _detail(entry: Entry) -> str:
    return "; ".join(text for text in (*entry.problems, entry.reason) if text)


def summary(entries: list[Entry]) -> str:
    """The counts, in one line."""
    merged = merge(entries)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(map(_status, merged)).most_common())
    failed = [printable(entry.id) for entry in merged if entry.failed]
    total = f"{len(merged)} {'entry' if len(merged) == 1 else 'entries'}: {counts}."
    undecided = [printable(entry.id) for entry in merged if not entry and not entry.failed]
    lists = {"Failed": failed, "Undecided, and so not verified": undecided}
    return total + "".join(f" {title}: {', '.join(ids)}." for title, ids in lists.items() if ids)


def table(entries: list[Entry]) -> str:
    """The entries of one file under its name, a line each."""
    rows = [(printable(e.id), _status(e) + " (FAILED)" * e.failed, printable(_detail(e))) for e in merge(entries)]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    lines = (f"  {id:{widths[0]}}  {status:{widths[1]}}  {detail}".rstrip() for id, status, detail in rows)
    return "\n".join([printable(entries[0].file), *lines])


def records(entries: list[Entry]) -> list[dict[str, object]]:
    """One object for each id. Numbers are strings, since they may be complex or beyond a float's range."""
    return [
        {
            "id": entry.id,
            "status": entry.status,
            "kind": entry.kind,
            "ok": bool(entry),
            "reason": _detail(entry),
            "note": entry.note,
            "file": entry.file,
            "line": entry.line,
            **_counterexample(entry.printed if entry.status == ERRATUM else entry.verdict),
        }
        for entry in merge(entries)
    ]


def _counterexample(verdict: Verdict | None) -> dict[str, object]:
    if verdict is None or verdict.counterexample is None:
        return {}
    return {
        "counterexample": {name: str(value) for name, value in verdict.counterexample.items()},
        **{name: as_decimal(getattr(verdict, name), 20) for name in ("lhs_value", "rhs_value", "difference")},
    }


def _plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    escaped = re.sub(r"([\\`*_\[\]|$#~])", r"\\\1", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown(text: str) -> str:
    """An author's Markdown, kept inside its cell and free of HTML."""
    text = " ".join(text.split()).replace("|", r"\|")
    return re.sub(r"<(?=[A-Za-z/!?])", "&lt;", text)


def _rows(headers: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def errata(entries: Sequence[Entry]) -> str:
    """The errata among `entries` as a Markdown table, in the order of the papers."""

    def place(entry: Entry) -> tuple[bool, str, int]:
        found = re.fullmatch(r"([A-Z][A-Z.]*)(\d+)", entry.id)
        return (False, found[1], int(found[2])) if found else (True, entry.id, 0)

    rows = [
        [_plain(e.id), _markdown(e.reads), _markdown(e.should_read), _markdown(e.note), _plain(PurePath(e.file).name)]
        for e in sorted((entry for entry in entries if entry.status == ERRATUM), key=place)
    ]
    headers = ["Where", "In the text we worked from", "Should read", "How the printed form fails", "Claim file"]
    return _rows(headers, rows)


def markdown(entries: list[Entry]) -> str:
    """The whole report, with every claim of an id on its own row."""
    sections = ["# Verification report", _plain(summary(entries))]
    for file, group in groupby(entries, key=lambda entry: entry.file):
        rows = [
            [_plain(e.id), f"**{_status(e)}**" if e.failed else _status(e), e.kind, _plain(e.note), _plain(_detail(e))]
            for e in group
        ]
        sections += [f"## {_plain(file)}", _rows(["Id", "Status", "Kind", "Claim", "Evidence"], rows)]
    if any(entry.status == ERRATUM for entry in entries):
        sections += ["## Errata", errata(entries)]
    return "\n\n".join(sections) + "\n"
