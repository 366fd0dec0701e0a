"""What a fitted model says of itself: reports, drift, test priors and explanations."""
