"""The equations on an interval, with their full dependence on x."""
