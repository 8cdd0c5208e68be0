"""The numerics behind compiled local terms.

These modules import only NumPy, SciPy, the exceptions and one another, and their top-level names are distinct, because
an exported solver is their source joined into one file.
"""
