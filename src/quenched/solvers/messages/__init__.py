"""Generalised approximate message passing, written out from the two sites of a theory with a prior."""
