"""Expansions in a small parameter, of Gaussian averages and of what is built from them.

Nothing is averaged term by term unless that is shown to be valid. With |z| below a large multiple of sqrt(ln 1/s), each
function's Taylor series in s holds uniformly in z. The rest of the line weighs less than any power of s.
"""

from quenched.replicas.series.expansion import Expansion
from quenched.replicas.series.powers import LOG, HiddenZeroError, NoSeriesError, PowerSeries, small

__all__ = ["LOG", "Expansion", "HiddenZeroError", "NoSeriesError", "PowerSeries", "small"]
