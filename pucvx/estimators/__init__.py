"""The three scikit-learn classifiers."""
