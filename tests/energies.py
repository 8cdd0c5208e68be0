"""Energies for the tests of printing: the catalogue, and others that are in no list. Each has values for its names."""

from functools import cache

import quenched as qn

VALUES = {"noise": 0.3, "scale": 0.8, "nu": 4.0, "C": 1.7, "epsilon": 0.2, "delta": 0.6, "tau": 0.3}
VALUES |= {"e": 0.1, "s": 0.7, "σ": 0.9, "a": 0.4, "b": 1.3, "Z": 1.1, "I1": 0.5, "t": 0.8, "größe": 1.2, "ж": 0.3}
OTHERS = [
    ("-log(e + (1 - 2*e)*Phi(y*f))", "bayes"),
    ("-log(Piecewise((NormalPdf((y - f)/σ)/σ, y > 0), (Phi(-f/σ), True)))", "bayes"),
    ("Max(0, f - y)^2/(2*s)", "bayes"),
    ("-log(0.9*NormalPdf(y - f) + 0.1*NormalPdf((y - f)/3)/3)", "bayes"),
    ("huber", "bayes"),
    ("hinge", "bayes"),
    ("Z*log(cosh(y - f))", "bayes"),
    ("(y - f)^2/(2*s) + y*f", "bayes"),
    ("logistic", "map"),
    ("Z*log(cosh(y - f))", "map"),
    ("tau*Max(y - f, 0)^2 + (1 - tau)*Max(f - y, 0)^2", "map"),
    ("a*Max(0, 1 - y*f) + b*Max(0, y*f - 2)^2 + I1*t*Max(0, -y*f)", "map"),
    ("Abs(y*f - 1) + Max(0, f)", "map"),
    ("(y - f)^2/2 - log(Heaviside(f)) - log(Heaviside(b - f))", "map"),
    ("größe*Abs(y - f) + σ*f^2 + ж*f", "map"),
    ("10**a*Max(0, 1 - y*f)", "map"),
    ("log(b)*Abs(y - f)", "map"),
    ("Max(0, 1 - y*f)^2 + a*f^2", "map"),
    ("Max(0, 1 - y*f)^2/s^(3/2)", "bayes"),
    ("Piecewise((1/2 - y*f, y*f < 0), ((1 - y*f)^2/2, y*f < 1), (0, True))", "map"),
]
ENERGIES = [*((name, entry.estimator) for name, entry in qn.catalogue.items()), *OTHERS]


@cache
def theory_of(energy, estimator):
    return qn.derive(energy, estimator=estimator)
