"""Equations in finitely many scalars: their notation, and their averages over a teacher's labels."""
