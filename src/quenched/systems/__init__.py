"""Equations in finitely many scalars: any such system, that of a teacher and a student, and how it is written."""
