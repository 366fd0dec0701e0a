"""Solvers from elsewhere: those that CVXPY has installed, and users' own."""
