"""What a user knows: tables, marks, priors and costs. It knows nothing of models."""
