"""The native solver. Each of its methods has a file, and `solver` chooses among them."""
