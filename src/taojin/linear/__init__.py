"""The design matrix and the solvers behind the linear models."""
