"""From input columns to the features that a model is linear in. No optimisation here."""
