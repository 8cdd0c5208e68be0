"""J appendix C: the variational equations of the hard margin.

The engine has no rule for this energy in particular. It splits -ln Theta(y f - 1) into pieces, solves the proximal map
of a convex piecewise quadratic, and averages. Its G is the paper's response chi.
"""

import sympy as sp

import quenched as qn
from quenched import claims
from quenched.functions import NormalPdf, Phi

equations = qn.derive("-log(Heaviside(y*f - 1))", estimator="map").equations

m, R, V, chi, y, v = sp.symbols("m R V G y v", real=True)
domain = {"m": (1, 100), "R": (-3, 3), "V": (0.1, 4), "G": (0.1, 4), "y": {-1, 1}}
options = {"domain": domain, "points": 6, "scope": "general"}

Delta = (1 - y * R) / sp.sqrt(V)
tail = sp.Integral(NormalPdf(v) * (Delta - v), (v, -sp.oo, Delta))
delta_Q_hat = m / chi * Phi(Delta)

claims.equal("JC.1", equations["delta_Q_hat"], delta_Q_hat, **options, note="The chance of a support vector")
claims.equal("JC.2", equations["Q_hat"], -delta_Q_hat * V / chi - m * V / chi**2 * Delta * tail, **options)
claims.equal("JC.3", equations["R_hat"], -delta_Q_hat * R - m * sp.sqrt(V) / chi * y * tail, **options)
