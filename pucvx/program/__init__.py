"""The optimisation problem as plain arrays, its certificate and its derivatives."""
