"""The implementations behind `quenched.channels`."""
