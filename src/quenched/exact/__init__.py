"""Problems that can be solved exactly, to set beside the variational theory."""

from quenched.exact import wiener

__all__ = ["wiener"]
