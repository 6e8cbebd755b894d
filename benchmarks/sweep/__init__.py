"""Time every public estimator, function and command on inputs that nothing was tuned to."""
