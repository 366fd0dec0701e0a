"""Problems, their solutions, and the classifiers that those are. No tuning."""
