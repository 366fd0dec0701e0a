"""Choosing settings by cross-validation, on positive and unlabeled rows alone."""
