"""A made-up table with every kind of column, whose true log-odds are known."""

import numpy as np
import pandas as pd
from scipy import special

CHANNELS = {"web": 1.2, "shop": -0.8, "phone": 0.0}


def claims(n, seed=0):
    """Return the table, the marks, the true labels and the true log-odds."""
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 1000, n)
    table = pd.DataFrame(
        {
            "amount": np.round(rng.lognormal(7, 1, n), 2),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
            "channel": rng.choice(list(CHANNELS), n),
            "filed": np.datetime64("2021-01-01") + days.astype("m8[D]"),
            "urgent": rng.random(n) < 0.3,
            "noise": np.round(rng.normal(size=n), 3),
        }
    )
    odds = (
        1.5 * (np.log(table.amount) - 7)
        + (((table.age - 49) / 18) ** 2).fillna(3)
        + table.channel.map(CHANNELS)
        + days / 500
        + table.urgent
        - 4
    ).to_numpy(float)
    truth = rng.random(n) < special.expit(odds)
    return table, truth & (rng.random(n) < 0.5), truth, odds
