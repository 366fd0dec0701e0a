"""The optimisation problem as plain arrays, and its certificate. No priors, no solvers."""
