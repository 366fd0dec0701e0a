"""A practitioner's whole job, on a made-up table of claims in which some frauds were caught.

Nobody knows how many frauds were missed, and a miss costs four times a false alarm.
Writes fraud.pucvx and fraud.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

import pucvx
from pucvx import plot

rng = np.random.default_rng(0)


def claims(n, fraud_share):
    fraud = rng.random(n) < fraud_share
    table = pd.DataFrame(
        {
            "log_amount": rng.normal(6 + 1.3 * fraud, 1),
            "account_years": rng.gamma(np.where(fraud, 2, 4)),
            "channel": np.where(
                rng.random(n) < 0.3 + 0.5 * fraud, "web", rng.choice(["shop", "phone"], n)
            ),
        }
    )
    table.loc[rng.random(n) < 0.1, "account_years"] = np.nan
    return table, fraud


table, fraud = claims(4000, 0.2)  # `fraud` stands in for the checking of a claim by hand
y = np.where(fraud & (rng.random(4000) < 0.4), "fraud", "unknown")
labels = {"sampling": "single_sample", "pos_label": "fraud"}
encode = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["channel"]), remainder=SimpleImputer()
)
X = encode.fit_transform(table)

audit = pucvx.plan_audit(X, y, 200, **labels)
prior = audit.estimate(fraud[audit.rows])
classifier = pucvx.PUClassifier(prior, cost_fn=4, **labels).fit(X, y)
print(classifier.report())

review = classifier.review(X, y, 100)
print(f"\n{review} Truly {fraud[review.rows].sum()}.")
print(table.iloc[review.rows].assign(p_fraud=review.probabilities).head())

# Next month, fraud is rarer. Measure that and move the threshold, with no refit.
pucvx.save(classifier, "fraud.pucvx")
model, (batch, batch_fraud) = pucvx.load("fraud.pucvx"), claims(2000, 0.08)
rows = encode.transform(batch)
share = model.estimate_test_prior(rows)
print(f"\n{model.check_drift(rows)}\nShare of fraud (truly {batch_fraud.mean():.3f}): {share}")
moved = model.retarget(test_prior=share)
flagged = moved.predict(rows) == "fraud"
print(f"Precision (truly {batch_fraud[flagged].mean():.3f}): {moved.report().precision}")

_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
classifier.report().plot(ax=axes[0])
plot.tuning_surface(classifier, ax=axes[1])
plt.savefig("fraud.png", dpi=100)
