"""Statistical claims: rates, priors and their intervals."""
