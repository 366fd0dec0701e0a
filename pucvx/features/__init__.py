"""The bases that a model is linear in: encodings, scalings, kernels and forests."""
