"""Estimators with the default or an explicit alpha and epsilon, and a loop over chunks."""

import fastsgd
import numpy as np

from tests.support.reference import CLASSIFICATION_LOSSES


def make_estimator(loss, *, has_defaults=False, **options):
    explicit = {} if has_defaults else {"alpha": 1e-4, "epsilon": 0.1}
    return (fastsgd.SGDClassifier if loss in CLASSIFICATION_LOSSES else fastsgd.SGDRegressor)(
        loss, **explicit | options
    )


def feed_chunks(model, X, y, chunk_size, class_count=2):
    classes = [np.arange(class_count)] if model.loss in CLASSIFICATION_LOSSES else []
    for start in range(0, len(y), chunk_size):
        model.partial_fit(X[start : start + chunk_size], y[start : start + chunk_size], *classes)
    return model
