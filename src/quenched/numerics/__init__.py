"""Quadrature and roots. Nothing here knows about replicas or SymPy."""
