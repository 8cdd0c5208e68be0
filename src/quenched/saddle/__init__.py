"""The closed system of a teacher and a student, for a paper or for another program."""

from quenched.saddle.system import SaddlePoint, saddle_point

__all__ = ["SaddlePoint", "saddle_point"]
