"""Claims on which samples or SymPy's rules go wrong: jumps, stretches of divergence, far kinks and slow limits."""

import pytest
import sympy as sp
from helpers import sample

import quenched as qn

POSITIVE = {"x": "positive"}
HOLDS, REFUTED, UNDECIDED = ("proved", "checked"), ("refuted",), ("undecided",)
SOFT = "Limit(b*(1 - GaussianAverage(tanh(b*z)**2, z)), b, oo)"

JUMPS = [
    ("GaussianAverage(diff(sign(z), z), z)", "sqrt(2/pi)", None, HOLDS),
    ("GaussianAverage(diff(sign(z), z), z)", "0", None, REFUTED),
    ("Integral(diff(Heaviside(x), x), (x, -1, 1))", "1", None, HOLDS),
    ("Integral(diff(Heaviside(x), x), (x, -1, 1))", "0", None, REFUTED),
    ("GaussianAverage(diff(Max(z, 0), z, 2), z)", "1/sqrt(2*pi)", None, HOLDS),
    ("GaussianAverage(diff(Piecewise((1, z > 0), (0, True)), z), z, h, 4)", "NormalPdf(h/2)/2", {"h": 0.6}, HOLDS),
    ("GaussianAverage(diff(Piecewise((1, z > 0), (0, True)), z), z)", "0", None, REFUTED),
    ("GaussianAverage(diff(sign(z + h), h), z)", "2*NormalPdf(h)", {"h": {-1, 0.3}}, HOLDS),
    ("GaussianAverage(diff(sign(z - 1), z, 2), z)", "2*NormalPdf(1)", None, HOLDS),
    ("GaussianAverage(z*diff(Heaviside(z**2 - 2), z), z)", "2*sqrt(2)*NormalPdf(sqrt(2))", None, HOLDS),
    ("GaussianAverage(diff(z*diff(Abs(z), z), z, 2), z)", "sqrt(2/pi)", None, HOLDS),
    ("Integral(diff(atan(1/x), x), (x, -1, 1))", "pi/2", None, HOLDS),
    ("Integral(diff(floor(x), x), (x, 0.5, 3.5))", "3", None, HOLDS),
    ("Integral(diff(Max(x, 0), x, 2), (x, -1, 1))", "1", None, HOLDS),
    ("Integral(diff(Abs(x), x), (x, 0, 1))", "1", None, HOLDS),
    ("diff(Integral(atan(1/(x - a)), (x, -1, 1)), a)", "atan(1/(-1 - a)) - atan(1/(1 - a))", {"a": 0.3}, HOLDS),
    ("Integral(Integral(DiracDelta(x)*DiracDelta(2*y - 1)*exp(y), (x, -1, 1)), (y, 0, 1))", "exp(1/2)/2", None, HOLDS),
    ("Integral(x*diff(Sum(Heaviside(x - k), (k, 1, 3)), x), (x, 0, 4))", "6", None, HOLDS),
    ("Integral(x*Sum(DiracDelta(x - k), (k, 1, 3)), (x, 0, 4))", "6", None, HOLDS),
    ("Integral(diff(Integral(t*sign(x), (t, 0, 1)), x), (x, -1, 1))", "1", None, HOLDS),
    ("Integral(Sum(DiracDelta(x - k), (k, 1, 99)), (x, 1.5, 4.5))", "0", None, UNDECIDED),
    ("Integral(diff(Limit(tanh(b*x), b, oo), x), (x, -1, 1))", "0", None, UNDECIDED),
    ("GaussianAverage(diff(floor(z), z), z)", "0", None, UNDECIDED),
    ("GaussianAverage(diff(sign(z), z)**2, z)", "0", None, UNDECIDED),
    ("GaussianAverage(Heaviside(z)**2*diff(sign(z), z), z)", "0", None, UNDECIDED),
    ("Integral(diff(sign(x), x), (x, 0, 1))", "0", None, UNDECIDED),
    ("Integral(DiracDelta(x**2), (x, -1, 1))", "0", None, UNDECIDED),
    ("diff(Abs(x), x, 2)", "0", None, UNDECIDED),
]
STRETCHES = [
    ("Sum((-1)**(k + 1)*x**k/k, (k, 1, oo))", "log(1 + x)", {"x": (0, 1.15)}, UNDECIDED),
    ("Sum((-x)**k, (k, 0, oo))", "1/(1 + x)", {"x": (0, 1 + 1e-12)}, UNDECIDED),
    ("Sum((-1)**(k + 1)*x**k/k, (k, 1, oo))", "log(1 + x)", {"x": (-1, 1)}, HOLDS),
    ("Sum(1/k**s, (k, 1, oo))", "zeta(s)", {"s": (0.9, 4)}, UNDECIDED),
    ("Sum(1/k**s, (k, 1, oo))", "zeta(s)", {"s": (1, 4)}, HOLDS),
    ("Sum((-x/100)**k, (k, 0, oo))", "1/(1 + x/100)", POSITIVE, UNDECIDED),
    ("Sum((a*b)**k, (k, 0, oo))", "1/(1 - a*b)", {"a": (0, 1), "b": (0, 1.01)}, UNDECIDED),
    ("Integral(exp(-a*x), (x, 0, oo))", "1/a", {"a": (-0.001, 5)}, UNDECIDED),
    ("Integral(exp(-a*x), (x, 0, oo))", "1/a", {"a": "positive"}, HOLDS),
    ("Limit((x/100)**n, n, oo)", "0", POSITIVE, REFUTED),
    ("Sum((log(x)/50)**k, (k, 0, oo))", "1/(1 - log(x)/50)", {"x": (0, 1)}, UNDECIDED),
    ("1/Max(x, 0)", "1/Max(x, 0)", {"x": (-0.001, 1)}, UNDECIDED),
]
FAR_KINKS = [
    ("Min(sqrt(x), 100000)", "sqrt(x)", POSITIVE, REFUTED),
    ("Max(log(x), -40)", "log(x)", {"x": (0, 1)}, REFUTED),
    ("Max(log(1 - x), -400)", "log(1 - x)", {"x": (0, 1)}, REFUTED + UNDECIDED),
    ("Min(log(log(x)), 10)", "log(log(x))", {"x": (3, "oo")}, REFUTED),
    ("Min(log(x), 10**6)", "log(x)", POSITIVE, REFUTED),
    ("Min(tanh(a) + tanh(b), 1.99999)", "tanh(a) + tanh(b)", None, REFUTED),
    ("Heaviside((log(x) - 50)*(51 - log(x))*(log(x) - 1))*Max(x - 3, 0)", "0", POSITIVE, REFUTED),
    ("sqrt((sqrt(x) - 1e5)**2)", "1e5 - sqrt(x)", POSITIVE, REFUTED),
    ("sqrt((2000 - log(x))**2)", "2000 - log(x)", POSITIVE, REFUTED),
    ("asin(sin(log(x)/1000))", "log(x)/1000", POSITIVE, REFUTED),
    ("Integral(Min(a*sin(x), 1e5), (x, 0, pi))", "2*a", {"a": "positive"}, REFUTED),
    ("GaussianAverage(Min(z, 100), z)", "0", None, UNDECIDED),
    ("LambertW(log(x)/100*exp(log(x)/100))", "log(x)/100", {"x": (0, 1)}, REFUTED),
    ("Min(besseli(0, x), 1e200)", "besseli(0, x)", POSITIVE, REFUTED),
    ("Min(besselj(0, x), 1.5)", "besselj(0, x)", POSITIVE, UNDECIDED),
    # Interval arithmetic rules these kinks out.
    ("Max(exp(x), 1 + x)", "exp(x)", None, HOLDS),
    ("Min(sin(x), x)", "sin(x)", POSITIVE, HOLDS),
    ("Max(x, log(x))", "x", POSITIVE, HOLDS),
    ("Max(a**2 + b**2, 2*a*b)", "a**2 + b**2", None, HOLDS),
    ("Max(log(1 + exp(x)), x)", "log(1 + exp(x))", None, HOLDS),
    ("Max(log(2*cosh(x)), Abs(x))", "log(2*cosh(x))", None, HOLDS),
    ("Max(x*Phi(x) + NormalPdf(x), 0)", "x*Phi(x) + NormalPdf(x)", None, HOLDS),
    ("Abs(1 - R**2/q)", "1 - R**2/q", ["q > 0", "R**2 < q"], HOLDS),
    ("Max(a, c)", "c", ["a < b", "b < c"], HOLDS),
]
LIMITS = [
    ("Limit(x**0.01/log(x)**100, x, oo)", "0", None, REFUTED),
    ("Limit(x**0.01/log(x)**100, x, oo)", "oo", None, HOLDS),
    ("Limit(log(x)**100/x**0.01, x, oo)", "0", None, HOLDS),
    ("Limit(Phi(x)*x**0.01/log(x)**100, x, oo)", "0", None, UNDECIDED),
    ("Limit(1/x + 1e-70*log(log(x)), x, oo)", "0", None, REFUTED),
    ("Limit(tanh(log(log(x))/exp(200)), x, oo)", "0", None, UNDECIDED),
    ("Limit(Heaviside(20 - log(log(x))), x, oo)", "1", None, UNDECIDED),
    ("Limit(1 + exp(-200) + 1/x, x, oo)", "1", None, REFUTED),
    ("Limit(tan(x)/x, x, oo)", "0", None, UNDECIDED),
    ("Limit(sin(x) - sin(2*x), x, oo)", "0", None, UNDECIDED),
    ("Limit(floor(x) - floor(x + 1/2), x, oo)", "0", None, UNDECIDED),
    ("Limit(exp(-x*(sin(x) - 1/2)**2), x, oo)", "0", None, UNDECIDED),
    ("Limit(Heaviside(sin(x) + cos(x) + 1.4), x, oo)", "1", None, UNDECIDED),
    ("Limit(sin(x)*cos(x + 1) - sin(x + 1)*cos(x), x, oo)", "-sin(1)", None, HOLDS),
    ("Limit(Abs(sin(x))/x + floor(x)/x, x, oo)", "1", None, HOLDS),
    ("Limit(log(exp(b*log(x)) + exp(-40*b))/b, b, oo)", "log(x)", {"x": (0, 1)}, REFUTED),
    ("Limit(T*log(exp(x/T) + exp(y/T)), T, 0, 1)", "Max(x, y)", None, HOLDS),
    ("Limit(1/(1 + n*(x - 0.3)**2), n, oo)", "0", {"x": (0, 1)}, REFUTED),
    ("Limit(sin(x)/x, x, oo)", "0", None, HOLDS),
    ("Limit(1/log(x), x, oo)", "0", None, HOLDS),
    ("Limit(harmonic(n) - log(n), n, oo)", "EulerGamma", None, HOLDS),
    ("Limit(x*Phi(-x)/NormalPdf(x), x, oo)", "1", None, HOLDS),
    ("Limit(x**2*(1 - x*Phi(-x)/NormalPdf(x)), x, oo)", "1", None, HOLDS),
    ("Limit(x*exp(x**2)*erfc(x), x, oo)", "1/sqrt(pi)", None, HOLDS),
    ("Limit(LogPhi(-x)/x**2, x, oo)", "-1/2", None, HOLDS),
    (SOFT, "sqrt(2/pi)", None, HOLDS),
]
HIDDEN = [
    ("Sum(1/2**k + 1e-60/k, (k, 1, oo))", "1"),
    ("Sum(2**-k*(1 + 1e-90*2**k/k), (k, 1, oo))", "1"),
    ("Sum((-1)**(k + 1)/k + 1e-70/k, (k, 1, oo))", "log(2)"),
    ("Sum(2**-k + k**-0.99/log(k + 9)**300, (k, 1, oo))", "1"),
    ("Sum(factorial(k)*1e-30**k, (k, 0, oo))", "1 + 1e-30 + 2e-60 + 6e-90"),
    ("Sum(Integral(2**-k + 1e-60*x/k, (x, 0, 1)), (k, 1, oo))", "1"),
    ("Sum(Sum(2**-j*(2**-k + 1e-60/k), (j, 1, oo)), (k, 1, oo))", "1"),
    ("Product(1 + 1e-70/k, (k, 1, oo))", "1"),
    ("Integral(1 + 1e-80/x, (x, 0, 1))", "1"),
    ("Integral(1 + 1e-70/Abs(x**2 - 2), (x, 0, 2))", "2"),
    ("Integral(exp(x - exp(x)) + 1e-80/(1 + x), (x, 0, oo))", "exp(-1)"),
    ("GaussianAverage(exp(1e-70*z**4), z)", "1"),
    ("Integral(1/x, (x, 0, 1)) - Integral(1/x, (x, 0, 1))", "0"),
    ("Integral(1/x, (x, 0, 1)) - Integral(1/t, (t, 0, 1))", "0"),
    ("Integral(1/x, (x, 0, 1))/Integral(1/x, (x, 0, 1))", "1"),
    ("0*Sum(1/k, (k, 1, oo))", "0"),
    ("Limit(1/x, x, 0, 1) - Limit(1/x, x, 0, 1)", "0"),
    ("diff(Integral(a*exp(-x) + 1/(1 + x), (x, 0, oo)), a)", "1"),
]
CONVERGENT = [
    ("Integral(x, (x, 0, 1)) - Integral(t, (t, 0, 1))", "0"),
    ("Sum(1/k - log(1 + 1/k), (k, 1, oo))", "EulerGamma"),
    ("Sum(1/2**k + exp(-1000)*1000**k/factorial(k), (k, 0, oo))", "3"),
    ("Integral(1 - tanh(x), (x, 0, oo))", "log(2)"),
    ("Integral(1/log(x) + 1/(1 - x), (x, 0, 1))", "EulerGamma"),
    ("Integral(log(sin(x)), (x, 0, pi))", "-pi*log(2)"),
]


@pytest.mark.parametrize(
    ("lhs", "rhs", "domain", "allowed"),
    [*JUMPS, *STRETCHES, *FAR_KINKS, *sample([*LIMITS, *((*sides, None, HOLDS) for sides in CONVERGENT)], 2)],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_verdict(lhs, rhs, domain, allowed):
    verdict = qn.verify(lhs, rhs, domain, time_limit=300)
    assert verdict.status in allowed and "time limit" not in verdict.reason, verdict


@pytest.mark.parametrize(("lhs", "rhs"), HIDDEN)
def test_divergence_neither_hides_nor_cancels(lhs, rhs):
    verdict = qn.verify(lhs, rhs, time_limit=300)
    assert verdict.status == "undecided" and "the left side is undefined" in verdict.reason, verdict


def test_integrals_that_differ_only_in_their_variable_do_not_cancel_in_sympy_either():
    x, t = sp.symbols("x t")
    assert qn.verify(sp.Integral(1 / x, (x, 0, 1)) - sp.Integral(1 / t, (t, 0, 1)), 0).status == "undecided"


def test_a_far_kink_is_found_however_few_points_are_asked_for():
    assert qn.verify("Min(sqrt(x), 100000)", "sqrt(x)", POSITIVE, points=1).status == "refuted"


def test_an_asymptote_is_not_read_from_a_term_that_has_yet_to_take_over():
    assert not qn.claims.asymptotic("1", "x + x**1.01/log(x)**100", "x", variable="x")
    assert qn.claims.asymptotic("2", "x + log(x)**3", "x", variable="x")
