"""The methods written here, which need only NumPy and SciPy."""
