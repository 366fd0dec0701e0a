"""The modeling interface: the builders, `Problem`, `Solution` and `Sensitivity`."""
