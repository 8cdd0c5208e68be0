"""The numerics behind compiled local terms.

An exported solver holds the source of these modules, so they use no SymPy, and their top-level names are distinct.
"""
