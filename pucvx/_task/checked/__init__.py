"""Rows whose true labels were checked: their verdicts, their chances and their weights."""
