"""Replica algebra: symmetric and Parisi matrices, traces over spins, the Gaussian trial measure, and n -> 0.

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
from quenched.replicas.parisi import Parisi
from quenched.replicas.traces import gaussian_trace, sphere_trace, spin_trace

__all__ = [
    "GaussianAverage",
    "Minimiser",
    "Minimum",
    "Parisi",
    "ReplicaGaussian",
    "ReplicaSymmetric",
    "ReplicaVector",
    "canonical_response",
    "field",
    "gaussian_trace",
    "laplace_limit",
    "n",
    "replica_derivative",
    "replica_limit",
    "replica_sum",
    "sphere_trace",
    "spin_trace",
]
