"""Claims with an order term. The coefficients are those of the tables, and each false claim is a true one spoiled."""

import mpmath as mp
import pytest
import sympy as sp

import quenched as qn
from quenched import claims

OVERLAP = "GaussianAverage(tanh(sqrt(q)*z)**2, z)"
STIRLING = "(x - 1/2)*log(x) - x + log(2*pi)/2 + 1/(12*x)"
POSITIVE = {"x": "positive"}
x, y, z = sp.symbols("x y z")


def cases(*rows):
    return pytest.mark.parametrize("claim", rows, ids=lambda row: " ".join(str(p)[:40] for p in row if not callable(p)))


@cases(
    (OVERLAP, "q - 2*q**2 + O(q**3)"),
    ("q - 2*q**2 + O(q**3)", OVERLAP, {"q": (0, 1)}),
    (OVERLAP, "q + O(q**(3/2))"),
    (OVERLAP, "q + 7*q**2 + O(q**2)"),
    (qn.replicas.GaussianAverage(sp.tanh(z) ** 2, z, 0, x), x - 2 * x**2 + sp.O(x**3)),
    (claims.GaussianAverage(sp.tanh(z) ** 2, z, 0, x), x - 2.0 * x**2 + sp.O(x**3)),
    ("GaussianAverage(tanh(h + sqrt(q)*z), z)", "tanh(h) - q*tanh(h)/cosh(h)**2 + O(q**2)"),
    ("x**x", "1 + x*log(x) + O(x**2*log(x)**2)"),
    ("log(x)", "(x - 1) - (x - 1)**2/2 + O((x - 1)**3)"),
    ("exp(x)", "exp(a)*(1 + x - a) + O((x - a)**2, (x, a))"),
    ("1/(1 + x)", "1/x - 1/x**2 + O(1/x**3)"),
    (1 / (1 + x), 1 / x - 1 / x**2 + sp.O(1 / x**3, (x, sp.oo))),
    ("Abs(x)", "-x + O(x**2)", {"x": (-1, 0)}),
    ("1/sin(x)", "1/x + O(1)"),
    (1 / sp.sin(x), 1 / x + sp.O(1)),
    ("sqrt(x**2 + x)", "x + O(1)"),
    ("sin(x)", "x + 5*x**4 + O(x**2) - O(x**2)"),
    ("sin(a*x)", "a*x + O(a**3*x**3, x)"),
    ("x/(a + x)", "O(x)", {"a": "positive"}),
    ("sin(x)/x", "O(1/x)"),
    ("exp(-1/x)", "O(x**5)", POSITIVE),
    ("x - x**3/6 + O(x**5)", "x + O(x**3)"),
    (["sin(x)", "cos(x)", "1"], ["x + O(x**3)", "1 + O(x**2)", 1]),
    ("O*x + O", "O*(x + 1)"),
    ("sin(O*x)", "O*x + O(x**3)"),
)
def test_proved(claim):
    assert qn.verify(*claim).status == "proved"


@cases(
    ("besselk(0, x)", "-log(x/2) - EulerGamma + O(x**2*log(x))"),
    ("loggamma(x)", f"{STIRLING} + O(1/x**3)"),
    ("Phi(-x)", "NormalPdf(x)/x*(1 - 1/x**2 + O(1/x**4))"),
    ("tanh(x)", "1 - 2*exp(-2*x) + O(exp(-4*x))"),
    ("acos(x)", "sqrt(2*(1 - x)) + O((1 - x)**(3/2))", {"x": (0, 1)}),
    ("harmonic(n)", "log(n) + EulerGamma + O(1/n)", {"n": "integer"}),
    ("x**a", "O(x)", {"a": (1, 2)}),
    ("sin(x)**n", "x**n + O(x**(n + 2))", {"n": range(1, 5)}),
    ("1/(a - x)", "1/a + x/a**2 + O(x**2)", "0 < x < a"),
    ("exp(x + y)", "1 + x + y + O(x**2 + y**2)"),
    ("x*y**2", "O(x**2) + O(y**4)"),
    (sp.sin(x * y), x * y + sp.O(x**3 * y**3)),
    ("Integral(exp(-t**2), (t, 0, x))", "x - x**3/3 + O(x**5)"),
    (lambda x: mp.sin(x), "x - x**3/6 + O(x**5)"),
    (lambda x: x**2 * (1 + mp.log(x)), "O(x**2*log(x)**2)", POSITIVE),
    (lambda x: x**2, "O(x**1.99)", POSITIVE),
)
def test_checked(claim):
    assert qn.verify(*claim).status == "checked"


@cases(
    (OVERLAP, "q - 2*q**2 + O(q**4)"),
    (OVERLAP, "q - 2*q**2 + O(q**3.001)"),
    (OVERLAP, "q - 2.000000001*q**2 + O(q**3)"),
    ("GaussianAverage(tanh(h + sqrt(q)*z), z)", "tanh(h) - q*tanh(Abs(h))/cosh(h)**2 + O(q**2)"),
    ("GaussianAverage(Max(h + sqrt(q)*z, 0), z)", "Max(h, 0) + O(q)"),
    ("x + x**3*log(x)/10**30", "x + O(x**3)"),
    ("x**x", "1 + x*log(x) + O(x**2*log(x))"),
    ("besselk(0, x)", "-log(x/2) - EulerGamma + O(x**2)"),
    ("loggamma(x)", f"{STIRLING} + O(1/x**4, (x, oo))"),
    ("Phi(-x)", "NormalPdf(x)/x*(1 + 1/x**2 + O(1/x**4))"),
    ("tanh(x)", "1 - 2*exp(-2*x) + O(exp(-5*x))"),
    ("1/(1 + x)", "5/x + O(1/x**3)"),
    ("Abs(x)", "x + O(x**2)"),
    ("exp(-1/x)", "O(x**5)"),
    ("log(x)", "O(1)"),
    ("(-1)**n/n", "1/n + O(1/n**2)", {"n": "integer"}),
    ("x/((a - 3)**2 + x)", "O(x)"),
    ("sign(a*x)", "1 + O(x)", {"a": (0, 1), **POSITIVE}),
    ("x**a", "O(x)", {"a": (0.999, 2)}),
    ("Max(a - 1000, 0)*x + sin(x)", "x + O(x**3)"),
    ("Min(x, 1e-30)", "1e-30 + O(x**2)", POSITIVE),
    ("sin(x) + exp(-200)*x", "x + O(x**3)"),
    ("x*y", "O(x**2 + y**4)"),
    ("x + O(x**2)", "2*x + O(x**3)"),
    (lambda x: mp.sin(x), "x - x**3/6.000000000001 + O(x**5)"),
    (lambda x: x**3 * mp.log(x), "O(x**3)", POSITIVE),
    (lambda x: x**2 * (1 + mp.log(x)), "1e-12*x**2*log(x)**2 + O(x**2*log(x))", POSITIVE),
    (lambda x: x**2, "O(x**2.001)", POSITIVE),
    (lambda x: [mp.sin(x), mp.cos(x)], ["x + O(x**3)", "1 + O(x**3)"]),
)
def test_refuted(claim):
    assert qn.verify(*claim).status == "refuted"


@cases(
    ("GaussianAverage(1/(1 + x*z), z)", "1 + x**2 + O(x**4)"),
    ("GaussianAverage(exp(x*z**4), z)", "1 + 3*x + O(x**2)", POSITIVE),
    ("tan(x)/x**2", "O(1/x)"),
    ("x*log(-log(x))", "O(x)", {"x": (0, 0.1)}),
    ("x**4/(x - y)", "O(x**2 + y**2)"),
    ("x + O(x**2)", "x + O(x**3)"),
    ("sin(pi*n/2)**2/n + 1/n**2", "O(1/n**2)", {"n": "integer"}),
)
def test_what_fails_unseen_is_undecided(claim):
    assert qn.verify(*claim).status == "undecided"


def test_an_expansion_that_is_not_uniform_is_followed_numerically():
    assert qn.verify("GaussianAverage(tanh(b*z)**2, z)", "1 + O(1/b**2)").status == "refuted"


def test_a_refutation_names_the_term_and_gives_true_values():
    verdict = qn.verify(OVERLAP, "q - 2*q**2 + O(q**4)")
    assert "17*q**3/3" in verdict.reason and "q -> 0 from above" in verdict.reason
    with mp.workdps(30):
        q = mp.mpf(verdict.counterexample["q"])
        direct = mp.quad(lambda t: mp.tanh(mp.sqrt(q) * t) ** 2 * mp.npdf(t), [-mp.inf, 0, mp.inf])
        assert float(verdict.difference / (direct - q + 2 * q**2)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ((1 / (1 + x), 5 / x + sp.O(1 / x**3)), "swallows"),
        ((sp.log(x), 5 * (x - 1) + sp.O((x - 1) ** 2)), "swallows"),
        (("sqrt(x**4 + x**3)", "5*x**2 + O(x)"), "could mean"),
        (("sin(a*x)", "a*x + O(a**3*x**3)"), "which symbol"),
        (("sin(x)", "x + O(x**3)", {"x": (1, 2)}), "does not approach"),
        (("exp(x)", "exp(x + O(x**2))"), "inside a function"),
        (("x", "O(x) + O(1/x)"), "another takes it"),
        (("x", "x + O(0)"), "neither 0"),
        (("x", "x + O(x, 2)"), "name of a variable"),
        (("x", "x", {"x": (0, "O(1)")}), "cannot hold an order"),
    ],
)
def test_refusals(claim, message):
    with pytest.raises(qn.InputError, match=message):
        qn.verify(*claim)


def test_only_an_equality_takes_an_order():
    with pytest.raises(qn.InputError, match="inequality claim cannot hold an order"):
        claims.at_most("1", "sin(x)", "x + O(x**3)")
    with pytest.raises(qn.InputError, match="asymptotic claim cannot hold an order"):
        claims.asymptotic("1", "sin(x)", x + sp.O(x**3), variable="x", to=0)
    slip = claims.Misprint("x + x**3/6 + O(x**5)")
    assert claims.equal("1", "sin(x)", "x - x**3/6 + O(x**5)", printed=slip).status == "erratum"


def test_perturbing_finds_a_term_that_the_order_swallows(tmp_path):
    sides = {
        "sharp": (OVERLAP, "q - 2*q**2 + O(q**3)"),
        "on the left": ("x - x**3/6 + O(x**5)", "sin(x)"),
        "no term": ("sin(x) - x", "O(x**3)"),
        "swallowed": ("sin(x)", "x - x**3/6 + O(x**3)"),
        "weak": ("sin(x) - x", "O(x)"),
    }
    lines = [f"claims.equal({id!r}, *{pair!r})" for id, pair in sides.items()]
    (file := tmp_path / "paper.py").write_text("\n".join(["from quenched import claims", *lines]), encoding="utf-8")
    assert [entry.id for entry in claims.run(file, perturb=True) if not entry] == ["swallowed", "weak"]
