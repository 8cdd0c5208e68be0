"""The theory on the rows of a table."""
