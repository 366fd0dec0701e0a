"""Tuning, priors, evaluation and saving: everything that is built on top of solves."""
