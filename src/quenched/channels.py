"""Label channels: how a teacher's field f becomes a label y, in a `Spectrum` or a `Density`."""

from quenched.distributions.channels import Channel, expression, likelihood, linear, random, sign
from quenched.distributions.channels import as_channel as as_channel

__all__ = ["Channel", "expression", "likelihood", "linear", "random", "sign"]
