"""Deciding a claim with an order term: that the difference of the sides, over the order, stays bounded.

The bound may depend on the other symbols. The series of both sides decide where there are any, and otherwise numbers.
"""

from quenched.verification.expansions.deciding import SHARPER, decide_expansion
from quenched.verification.expansions.reading import has_order

__all__ = ["SHARPER", "decide_expansion", "has_order"]
