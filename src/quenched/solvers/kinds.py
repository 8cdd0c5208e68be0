"""Which `Problem` each kind of data is. A back end is imported when it is first needed, since each is slow to load."""

from functools import singledispatch

from quenched.distributions.base import Distribution, require_no_kernel
from quenched.distributions.density import Density
from quenched.distributions.pool import Pool
from quenched.distributions.separable import Separable
from quenched.distributions.spectrum import Spectrum
from quenched.kernels.adapters import KernelLike, as_kernel
from quenched.solvers.problem import Problem, Settings
from quenched.solvers.site import Site


@singledispatch
def problem_for(data: Distribution, model: Site, kernel: KernelLike | None, settings: Settings) -> Problem:
    """The equations on `data`. A new kind of data registers its own."""
    raise NotImplementedError(f"No solver is registered for a {type(data).__name__}.")


@problem_for.register
def _on_pool(data: Pool, model: Site, kernel: KernelLike | None, settings: Settings) -> Problem:
    from quenched.solvers.pool.problem import PoolProblem
    from quenched.solvers.weighted.problem import WeightedProblem

    if model.likelihood.prior is not None:
        return WeightedProblem(model, data, settings)
    return PoolProblem(model, data, as_kernel(kernel), settings)


@problem_for.register
def _on_density(data: Density, model: Site, kernel: KernelLike | None, settings: Settings) -> Problem:
    from quenched.solvers.density.problem import DensityProblem

    return DensityProblem(model, data, as_kernel(kernel), settings)


@problem_for.register
def _on_spectrum(data: Spectrum, model: Site, kernel: KernelLike | None, settings: Settings) -> Problem:
    from quenched.solvers.spectrum.problem import SpectrumProblem

    require_no_kernel(kernel)
    return SpectrumProblem(model, data, settings)


@problem_for.register
def _on_separable(data: Separable, model: Site, kernel: KernelLike | None, settings: Settings) -> Problem:
    from quenched.solvers.spectrum.separable import SeparableProblem

    return SeparableProblem(model, data, settings)
