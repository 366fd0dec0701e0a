"""The methods that propose answers to a program: our own, those of CVXPY, and plug-ins."""
