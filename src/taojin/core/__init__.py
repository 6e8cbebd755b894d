"""What every algorithm stands on: schema, conditions, estimators, kernels and threads."""
