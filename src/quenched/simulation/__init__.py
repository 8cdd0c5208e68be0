"""Really training on drawn samples.

This is the yardstick for the theory, so it uses no solver and no compiled local term.
"""
