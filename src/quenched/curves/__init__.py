"""`solve` and `learning_curve`; `Solution` and `Curve`, their quantities and their stored form."""
