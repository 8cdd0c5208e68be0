"""The numerics behind compiled local terms.

An exported solver holds the source of these modules, so they use no SymPy, and their top-level names are distinct.
It leaves out a branch whose test is one of the facts in `solvers/export/needs.py`, such as `bayes`.
"""
