"""Showing equations as a paper would: tidied, with their parts named, and broken to fit the page."""
