"""Quadrature and roots, on arrays. Nothing here knows about replicas or SymPy."""
