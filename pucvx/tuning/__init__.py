"""Cross-validation, and the recipe by which `PUClassifier` blends its models."""
