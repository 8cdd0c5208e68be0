"""The source of an exported solver, but for what it shares with the library and what is generated.

These modules run only as copies, beside the names that `generated.py` declares. An `if` on one of its facts is decided
when the module is written, and the other branch is left out.
"""
