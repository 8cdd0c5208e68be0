"""Our special functions in double precision, on NumPy and SciPy alone."""

from typing import Any

import numpy as np
from scipy import special


def normal_pdf(x: Any) -> Any:
    """exp(-x^2 / 2) / sqrt(2 pi)."""
    return np.exp(-0.5 * np.square(x)) / np.sqrt(2 * np.pi)


def normal_cdf(x: Any) -> Any:
    """Phi(x)."""
    return special.ndtr(x)


def log_normal_cdf(x: Any) -> Any:
    """ln Phi(x), accurate in both tails."""
    return special.log_ndtr(x)


def inverse_mills(x: Any) -> Any:
    """phi(x) / Phi(x), accurate in both tails."""
    return np.sqrt(2 / np.pi) / special.erfcx(np.negative(x) / np.sqrt(2))
