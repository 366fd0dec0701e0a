"""Methods that propose points for a program. No priors, no bases."""
