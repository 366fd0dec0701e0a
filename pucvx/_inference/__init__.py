"""Statistical claims: priors, audits, reports, review lists and drift."""
