"""Reading tables: from pandas, polars, Arrow or NumPy to one number a cell."""
