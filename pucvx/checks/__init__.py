"""Rows that someone has looked at: audits, reviews, their verdicts and what those show."""
