"""Rates, priors and thresholds from scored rows, with their confidence limits."""
