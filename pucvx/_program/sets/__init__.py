"""The sets that multipliers lie in, one to a file. Each makes a kind of term."""
