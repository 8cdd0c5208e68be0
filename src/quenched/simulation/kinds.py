"""Which source of training sets each kind of data is."""

from functools import singledispatch
from typing import NamedTuple

from quenched.distributions.base import Distribution, require_fresh, require_no_kernel
from quenched.distributions.density import Density
from quenched.distributions.pool import Pool
from quenched.distributions.spectrum import Spectrum
from quenched.kernels.adapters import KernelLike, as_kernel
from quenched.simulation.features import SpectrumSource
from quenched.simulation.sources import DensitySource, PoolSource, Scoring, Source
from quenched.support.arrays import Array
from quenched.support.checks import whole_number

DEFAULT_DIMENSION = 300


class Request(NamedTuple):
    """The arguments of `simulate` that a source depends on, and the names of the likelihood's row variables."""

    sizes: Array
    repeats: int
    variables: list[str]
    kernel: KernelLike | None
    sampling: str | None
    dimension: int | None
    scoring: Scoring


@singledispatch
def source_for(data: Distribution, request: Request) -> tuple[Source, dict[str, object]]:
    """The source, and the settings that describe it. A new kind of data registers its own."""
    raise NotImplementedError(f"No simulation is registered for a {type(data).__name__}.")


@source_for.register
def _from_pool(data: Pool, request: Request) -> tuple[Source, dict[str, object]]:
    kernel, sampling = as_kernel(request.kernel), data.check_sizes(request.sizes, request.sampling)
    examples = request.repeats * request.sizes.sum()
    source = PoolSource(data, kernel, request.variables, sampling, examples, request.scoring)
    return source, {"kernel": repr(kernel), "sampling": sampling}


@source_for.register
def _from_density(data: Density, request: Request) -> tuple[Source, dict[str, object]]:
    require_fresh(data, request.sampling, request.variables)
    kernel = as_kernel(request.kernel)
    return DensitySource(data, kernel, request.sizes.max(), request.scoring), {"kernel": repr(kernel)}


@source_for.register
def _from_spectrum(data: Spectrum, request: Request) -> tuple[Source, dict[str, object]]:
    require_fresh(data, request.sampling, request.variables)
    require_no_kernel(request.kernel)
    dimension = whole_number(DEFAULT_DIMENSION if request.dimension is None else request.dimension, "dimension")
    source = SpectrumSource(data, dimension, request.scoring)
    return source, {"dimension": dimension, "per_dimension": True} if data.per_dimension else {}
