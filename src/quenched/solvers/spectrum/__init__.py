"""The solver for a `Spectrum`, whose order parameters are scalars."""
