"""Reading users' CVXPY expressions into a program, and the witness that they were read right."""
