"""A program written against an earlier release keeps working. Each file in `released/` records one release."""

import importlib
import json
from itertools import takewhile

import pytest
from helpers import ROOT
from surface import surface

import quenched as qn

RELEASES = sorted((ROOT / "tests" / "released").glob("*.json"))


def accepts(now, then):
    """Whether every call that the signature `then` allowed still means the same under `now`."""
    if now is None:
        return False
    before, after = (list(takewhile(lambda word: word[0] != "*", words)) for words in (then, now))
    in_place = len(after) >= len(before) and all(
        b.partition("=")[0] == a.partition("=")[0] for b, a in zip(before, after, strict=False)
    )
    kept = all(word in now or any(other.startswith(f"{word}=") for other in now) for word in then if word != "*")
    return in_place and kept and all(word in then or "=" in word or word[0] == "*" for word in now)


def broken(then, now):
    """What the record `then` promises and the record `now` lacks."""
    names = [
        name
        for name, arguments in then["names"].items()
        if name not in now["names"] or not (arguments is None or accepts(now["names"][name], arguments))
    ]
    return names + [
        flag
        for flag, old in then["flags"].items()
        if (new := now["flags"].get(flag)) is None
        or new["values"] != old["values"]
        or (new["choices"] and not (old["choices"] and set(old["choices"]) <= set(new["choices"])))
    ]


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_nothing_released_is_gone(path):
    assert broken(json.loads(path.read_text(encoding="utf-8")), surface()) == []


@pytest.mark.parametrize(
    ("now", "fine"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 d=3 * c=2 e=4 **", True),
        ("a b=1 c=2", True),
        ("a b=1", False),
        ("z b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a d=3 b=1 * c=2", False),
        ("a b=5 * c=2", False),
        ("a b * c=2", False),
        ("a b=1 * c=2 e", False),
    ],
)
def test_a_changed_signature_is_judged_rightly(now, fine):
    assert accepts(now.split(), ["a", "b=1", "*", "c=2"]) is fine


def test_a_lost_name_flag_or_choice_is_noticed():
    now = surface()
    del now["names"]["qn.Curve.save"], now["flags"]["quenched curve --reach"]
    now["flags"]["quenched derive --format"]["choices"].remove("latex")
    assert broken(surface(), now) == ["qn.Curve.save", "quenched derive --format", "quenched curve --reach"]


@pytest.mark.parametrize(
    "name",
    ["asymptotes", "channels", "claims", "datasets", "exact", "exact.wiener", "functions", "kernels", "replicas"],
)
def test_public_modules_import_by_name(name):
    parent, _, last = f"quenched.{name}".rpartition(".")
    assert importlib.import_module(f"quenched.{name}") is getattr(importlib.import_module(parent), last)
    assert name.partition(".")[0] in qn.__all__
