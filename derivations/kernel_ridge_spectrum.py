"""For a Gaussian likelihood, the saddle point of a `Spectrum` is the spectral formula of kernel ridge regression.

With n examples, a ridge `noise`, eigenvalues l_k, teacher coefficients t_k, teacher power `outside` the span and label
noise Delta, that formula defines an effective ridge kappa, and gives the test error through it:

    kappa = noise + sum_k kappa l_k / (n l_k + kappa)
    gamma = sum_k n l_k^2 / (n l_k + kappa)^2
    error = [sum_k kappa^2 t_k^2 / (n l_k + kappa)^2 + outside + Delta] / (1 - gamma)

The terms of the sums are compared for one symbolic mode, so the result holds for any number of modes.
"""

import sympy as sp

import quenched as qn
from quenched import claims

system = qn.saddle_point("gaussian", labels="linear")
name, right = system.symbols, {role: equation.rhs for role, equation in system.equations.items()}
n, kappa, eigenvalue, t, noise, Delta, outside, error = sp.symbols(
    "n kappa l t noise Delta outside error", positive=True
)
k = name["index"]
plain = {
    name["size"]: n,
    name["label_noise"]: Delta,
    system.theory.parameters["noise"]: noise,
    name["eigenvalues"][k]: eigenvalue,
    name["teacher"][k]: t,
}

# Call noise + response the effective ridge. The test error is the mean of (f - y)^2, which fixes rho in its terms.
renamed = {
    name["response"]: kappa - noise,
    name["teacher_power"]: error - Delta - name["norm"] + 2 * name["overlap"],
}
conjugates = {
    name[role]: sp.cancel(right[role].xreplace(plain).xreplace(renamed))
    for role in ("overlap_hat", "norm_hat", "response_hat")
}
mode = {role: right[role].function.xreplace(plain).xreplace(conjugates) for role in ("overlap", "norm", "response")}

# One mode's share of rho - 2 overlap + norm is linear in the error: a bias, and a variance.
share = sp.expand(t**2 - 2 * mode["overlap"] + mode["norm"])
claims.equal(
    "kernel-ridge-spectrum",
    [mode["response"], share],
    ["kappa*l/(n*l + kappa)", "(kappa^2*t^2 + n*l^2*error)/(n*l + kappa)^2"],
    scope="instance",
    note="A Spectrum with a Gaussian likelihood gives the spectral formula of kernel ridge regression",
)

# The error is the sum of the shares, and what no student can fit. Solve that for it, here with three symbolic modes.
modes = list(zip(sp.symbols("l1:4", positive=True), sp.symbols("t1:4", positive=True), strict=True))
total = sum(share.xreplace({eigenvalue: value, t: coefficient}) for value, coefficient in modes) + outside + Delta
bias = sum(kappa**2 * coefficient**2 / (n * value + kappa) ** 2 for value, coefficient in modes)
gamma = sum(n * value**2 / (n * value + kappa) ** 2 for value, _ in modes)
claims.equal(
    "kernel-ridge-spectrum",
    [total.subs(error, 0), 1 - total.diff(error)],
    [bias + outside + Delta, 1 - gamma],
    scope="instance",
    note="The numerator and the denominator of the test error",
)
