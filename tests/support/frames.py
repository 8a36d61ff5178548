"""A DataFrame with numeric, text and Boolean columns, its one-hot encoding, and binary labels."""

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "time": 1.7e9 + 1e4 * RNG.normal(size=600),
        "town": RNG.choice(np.array(["Ely", "Ayr", "Rye", None], object), 600),
        "rooms": RNG.integers(1, 6, 600),
        "garden": RNG.random(600) < 0.4,
    }
)
FEATURE_NAMES = (
    "time",
    "town[Ayr]",
    "town[Ely]",
    "town[Rye]",
    "town[missing]",
    "rooms",
    "garden[False]",
    "garden[True]",
)
TOWN_INDICATORS = [FRAME.town == "Ayr", FRAME.town == "Ely", FRAME.town == "Rye", FRAME.town.isna()]
ENCODED = np.column_stack([FRAME.time, *TOWN_INDICATORS, FRAME.rooms, ~FRAME.garden, FRAME.garden]).astype(float)
Y = (ENCODED - ENCODED.mean(axis=0)) @ [1e-4, 1, -1, 0, 2, 0.3, 0, 1] + RNG.logistic(size=600) > 0
