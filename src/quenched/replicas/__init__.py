"""Replica algebra: symmetric matrices of symbolic size n, the Gaussian trial measure, Wick averages, and n -> 0.

Nothing here knows about learning. Every result is a SymPy expression.
"""

from quenched.expressions.symbols import n
from quenched.replicas.canonical import canonical_response
from quenched.replicas.fields import field, replica_sum
from quenched.replicas.gaussian import GaussianAverage
from quenched.replicas.laplace import Minimiser, Minimum, laplace_limit
from quenched.replicas.limits import replica_derivative, replica_limit
from quenched.replicas.matrices import ReplicaSymmetric, ReplicaVector
from quenched.replicas.measure import ReplicaGaussian

__all__ = [
    "GaussianAverage",
    "Minimiser",
    "Minimum",
    "ReplicaGaussian",
    "ReplicaSymmetric",
    "ReplicaVector",
    "canonical_response",
    "field",
    "laplace_limit",
    "n",
    "replica_derivative",
    "replica_limit",
    "replica_sum",
]
