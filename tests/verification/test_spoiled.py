"""Identities built from the grammar hold, and none passes once it is spoiled in a small region or by a small term."""

import pytest
from hypothesis import given, settings, strategies as st

import quenched as qn

DOMAIN = {"x": "positive"}
# Each keeps a positive argument positive and moderate, so that any two of them can be nested.
POSITIVE = ["sqrt({})", "log(2 + {})", "1/(1 + {})", "tanh({})", "atan({})", "Phi({})", "Max({}, 1/2)", "3*{}/7"]
IDENTITIES = [
    ("({u} + {v})**2", "{u}**2 + 2*{u}*{v} + {v}**2"),
    ("log({u}*{v})", "log({u}) + log({v})"),
    ("sin({u} + {v})", "sin({u})*cos({v}) + cos({u})*sin({v})"),
    ("Max({u}, 2*{u} - 1/2)", "(3*{u} - 1/2 + Abs({u} - 1/2))/2"),
    ("Phi({u}) + Phi(-{u}) + {v}", "1 + {v}"),
    ("Limit((x*t + 1)/(t + 2), t, oo)*{u}", "x*{u}"),
    ("Sum({u}*k, (k, 1, 4))", "10*{u}"),
    ("Integral(2*t*{u}, (t, 0, 1))", "{u}"),
]
SPOILERS = [
    "10**-{digits}",
    "exp(-{digits})*{u}",
    "Max(0, 10**-{digits} - (x - {place})**2)",
    "exp(-10**{digits}*(x - {place})**2)",
    "Heaviside(x - {place})*Heaviside({place} + 10**-{digits} - x)",
    "Piecewise((1, Eq(x, {place})), (0, True))",
    "Max(0, sqrt(x) - 10**{digits})",
    "Min(0, log(x) + {digits})",
    "Heaviside(log(1 + x) - 10*{digits})",
    "10**-{digits}*Integral(diff(sign(t), t), (t, -1, 1))",
    "Sum(10**-{digits}/k, (k, 1, oo))",
    "Limit(t**(1/{digits})/log(t)**100, t, oo)",
]


@st.composite
def terms(draw):
    text = "x"
    for template in draw(st.lists(st.sampled_from(POSITIVE), max_size=2)):
        text = f"({template.format(text)})"
    return text


@st.composite
def identities(draw):
    u, v = draw(terms()), draw(terms())
    return [side.format(u=u, v=v) for side in draw(st.sampled_from(IDENTITIES))]


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(identities())
def test_an_identity_holds(sides):
    assert qn.verify(*sides, DOMAIN, time_limit=300)


@pytest.mark.parametrize("examples", [15, pytest.param(40, marks=pytest.mark.slow)])
def test_no_spoiled_identity_passes(examples):
    places = st.fractions("1/100", 50, max_denominator=999)

    @settings(max_examples=examples, deadline=None, derandomize=True, database=None)
    @given(identities(), st.sampled_from(SPOILERS), terms(), st.integers(3, 90), places)
    def check(sides, spoiler, u, digits, place):
        spoiled = f"{sides[0]} + {spoiler.format(u=u, digits=digits, place=f'({place})')}"
        verdict = qn.verify(spoiled, sides[1], DOMAIN, time_limit=300)
        assert not verdict and "time limit" not in verdict.reason

    check()
