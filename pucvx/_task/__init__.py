"""What is to be learned: scenarios, rows, losses and errors. No optimisation here."""
