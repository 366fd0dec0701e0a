"""A practitioner's whole job, on a made-up table of claims in which some frauds were caught.

Nobody knows how many frauds were missed, and a miss costs four times a false alarm.
Writes fraud.pucvx and fraud.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pucvx
from pucvx import metrics, plot

rng = np.random.default_rng(0)


def claims(n, fraud_share):
    fraud = rng.random(n) < fraud_share
    table = pd.DataFrame(
        {
            "log_amount": rng.normal(6 + 2.2 * fraud, 1),
            "account_years": rng.gamma(np.where(fraud, 1, 5)),
            "channel": np.where(
                rng.random(n) < 0.3 + 0.5 * fraud, "web", rng.choice(["shop", "phone"], n)
            ),
        }
    )
    table.loc[rng.random(n) < 0.1, "account_years"] = np.nan
    return table, fraud


X, fraud = claims(4000, 0.2)  # `fraud` is used below only to show how close the estimates come
y = np.where(fraud & (rng.random(4000) < 0.4), "fraud", "unknown")
X_train, X_held, y_train, y_held, _, fraud_held = train_test_split(X, y, fraud, random_state=0)

labels = {"sampling": "single_sample", "pos_label": "fraud"}
encode = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["channel"]), remainder=SimpleImputer()
)
classifier = pucvx.PUClassifier(train_prior="auto", cost_fn=4, **labels)
pipeline = make_pipeline(encode, classifier).fit(X_train, y_train)
print(f"Share of fraud (truly 0.2): {classifier.train_prior_estimate_}\n")

flagged = pipeline.predict(X_held) == "fraud"
truths = {metrics.precision: fraud_held[flagged], metrics.recall: flagged[fraud_held]}
for metric, hits in truths.items():
    estimate = metric(y_held, flagged, classifier.scenario_, **labels)
    print(f"Held-out {metric.__name__} (truly {hits.mean():.3f}): {estimate}")

# Next month, fraud is rarer. Measure that and move the threshold, with no refit.
batch, batch_fraud = claims(2000, 0.08)
rows = encode.transform(batch)
drift = classifier.estimate_test_prior(rows)
moved = classifier.retarget(test_prior=drift.value)
print(f"\nShare of fraud in the new batch (truly {batch_fraud.mean():.3f}): {drift}\n")

column = list(moved.classes_).index("fraud")
print(batch.assign(p_fraud=moved.predict_proba(rows)[:, column]).nlargest(5, "p_fraud"))

pucvx.save(moved, "fraud.pucvx")
assert np.array_equal(pucvx.load("fraud.pucvx").predict(rows), moved.predict(rows))

_, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
plot.tuning_surface(classifier, ax=axes[0])
for ax, prior in zip(axes[1:], ["test_prior", "train_prior"], strict=True):
    plot.prior_sensitivity(classifier, encode.transform(X_held), y_held, vary=prior, ax=ax)
plt.savefig("fraud.png", dpi=100)
