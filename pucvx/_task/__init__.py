"""What is to be learned: scenarios, data, losses and bases. No optimisation here."""
