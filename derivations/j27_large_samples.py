"""J27 and J50: for many examples the potential dominates, and it may be taken to commute with the kernel."""

import warnings

import numpy as np
import sympy as sp

import quenched as qn
from quenched import claims

NOISE, LENGTH_SCALE = 0.01, 0.1

# J27 is exact when U is a constant. Check it on a kernel over two points, with eigenvectors turned through an angle t.
first, second, U, t, beta = sp.symbols("first second U t beta", positive=True)
vectors = sp.Matrix([[sp.cos(t), -sp.sin(t)], [sp.sin(t), sp.cos(t)]])
K = vectors * sp.diag(first, second) * vectors.T
green = (K * (sp.eye(2) + U * K).adjugate() / (sp.eye(2) + U * K).det(method="berkowitz"))[0, 0]
modes = [(vectors[0, 0], first), (vectors[0, 1], second)]
heat_kernel = sum(phi**2 * sp.exp(-beta / eigenvalue) for phi, eigenvalue in modes)

claims.approximation(
    "J27",
    [green, green],
    [
        sp.Integral(sp.exp(-beta * U) * heat_kernel, (beta, 0, sp.oo)),
        sum(phi**2 / (1 / eigenvalue + U) for phi, eigenvalue in modes),
    ],
    assuming="the potential commutes with the kernel",
    domain={"first": (0.1, 2), "second": (0.1, 2), "U": (0.1, 5), "t": (0.1, 3)},
    points=3,
    scope="instance",
    note="The quasi-classical Green's function",
)

# Operators that commute share their eigenfunctions, so in each mode the derived equation is one between numbers.
theory, (eigenvalue, phi) = qn.derive("gaussian"), sp.symbols("lambda phi", positive=True)
in_mode = {theory.operators["K"]: eigenvalue, theory.operators["p"]: 1, theory.operators["delta_Q_hat"]: U}
claims.approximation(
    "J27",
    2 * [phi**2 * theory.order_parameters["G"].subs(in_mode)],
    [
        sp.Integral(sp.exp(-beta * U) * phi**2 * sp.exp(-beta / eigenvalue), (beta, 0, sp.oo)),
        phi**2 / (1 / eigenvalue + U),
    ],
    assuming="the potential commutes with the kernel",
    domain={"lambda": (0.1, 2), "U": (0.1, 5)},
    points=2,
    scope="general",
    note="Term by term, for any spectrum",
)

# For a density that varies, compare with the equations solved with their full dependence on x. The eigenpairs are those
# of the uniform measure: Fourier modes, with lambda_k = l sqrt(pi) exp(-(pi l k)^2) and l^2 = 2 length_scale^2.
density = qn.Density("1 + cos(2*pi*x)/2", (0, 1))
width = np.sqrt(2) * LENGTH_SCALE
eigenvalues = width * np.sqrt(np.pi) * np.exp(-((np.pi * width * np.arange(-20, 21)) ** 2))


def solved(m):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", qn.TheoryWarning)
        kernel = qn.kernels.PeriodicRBF(LENGTH_SCALE)
        return qn.solve("gaussian", density, float(m), kernel=kernel, parameters={"noise": NOISE}).posterior_variance


def asymptote(m):
    p = 1 + np.cos(2 * np.pi * np.arange(64)[:, None] / 64) / 2
    return (p * eigenvalues / (1 + p * float(m) / NOISE * eigenvalues)).sum(axis=1).mean()


claims.asymptotic(
    "J50", solved, asymptote, variable="m", at=[1e2, 1e3, 1e4, 1e5], within=1e-3, note="The mean posterior variance"
)
