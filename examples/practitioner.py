"""A practitioner's whole job, from a CSV file of made-up claims in which some frauds were caught.

Large frauds were caught more often, and nobody knows how many were missed. A miss costs four
times a false alarm.
Writes two CSV files to start from, then to_review.csv, fraud.pucvx and fraud.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pucvx
from pucvx import plot

rng = np.random.default_rng(0)


def write_claims(path, n, fraud_share):
    """Write a file, and return the true labels: they stand in for checking a claim by hand."""
    fraud = rng.random(n) < fraud_share
    online = rng.random(n) < 0.3 + 0.5 * fraud
    years = rng.gamma(np.where(fraud, 2, 4))
    amounts = rng.lognormal(6 + 1.3 * fraud, 1)
    caught = fraud & (rng.random(n) < np.where(amounts > 1500, 0.7, 0.1))
    table = {
        "amount": [f"${amount:,.2f}" for amount in amounts],
        "customer since": pd.Timestamp("2025-01-01") - pd.to_timedelta(365 * years, "D"),
        "channel": np.where(
            online, rng.choice(["web", "Web "], n), rng.choice(["shop", "phone"], n)
        ),
        "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
        "status": np.where(caught, "fraud", "unknown"),
    }
    pd.DataFrame(table).to_csv(path, index=False, date_format="%m/%d/%Y")
    return fraud


fraud, later_fraud = write_claims("claims.csv", 3000, 0.2), write_claims("later.csv", 2000, 0.08)

X = pd.read_csv("claims.csv")
y, labels = X.pop("status"), {"sampling": "single_sample", "pos_label": "fraud"}
audit = pucvx.plan_audit(X, y, 200, **labels)
checks = audit.record(fraud[audit.rows])
classifier = pucvx.PUClassifier("auto", cost_fn=4, **labels).fit(X, y, checks=checks)
print(classifier.report())
print(pd.Series(classifier.feature_importances_, X.columns).round(2).to_string())

review = classifier.review(X, y, 100, checks=checks)
print(f"\n{review} Truly {fraud[review.rows].sum()}.")
X.iloc[review.rows].assign(chance=review.probabilities).to_csv("to_review.csv")

# Next month, fraud is rarer. Measure that and move the threshold, with no refit.
pucvx.save(classifier, "fraud.pucvx")
model, batch = pucvx.load("fraud.pucvx"), pd.read_csv("later.csv")
share = model.estimate_test_prior(batch)
print(f"\n{model.check_drift(batch)}\nShare of fraud (truly {later_fraud.mean():.3f}): {share}")
moved = model.retarget(test_prior=share)
flagged = moved.predict(batch) == "fraud"
print(f"Precision (truly {later_fraud[flagged].mean():.3f}): {moved.report().precision}")

_, axes = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
classifier.report().plot(ax=axes[0, 0])
for column, ax in zip(["amount", "customer since", "channel"], axes.flat[1:], strict=True):
    plot.effect(classifier, X, column, ax=ax)
plt.savefig("fraud.png", dpi=100)
