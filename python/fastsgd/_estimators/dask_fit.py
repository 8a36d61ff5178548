"""Distributes an estimator's problem over the workers that hold a Dask X."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from .._dask.cluster import PartitionedProblem, distribute_problem
from .._input.alignment import Dataset
from .._model.options import ObjectiveOptions
from .class_weights import compute_class_factors
from .classes import ClassifierProblem
from .rows import check_y


def distribute_estimator_problem(
    dataset: Dataset, options: ObjectiveOptions, class_weight: object, thread_count: int
) -> tuple[PartitionedProblem, Any]:
    """Return the problem, and an in-memory X with no rows from which scikit-learn reads the columns."""
    check_y(dataset.y)
    X = dataset.X
    is_numeric_frame = hasattr(X, "columns") and all(dtype.kind in "fiub" for dtype in X.dtypes)
    if is_numeric_frame and (boolean_columns := [name for name, dtype in X.dtypes.items() if dtype.kind == "b"]):
        dataset = dataset._replace(X=X.astype(dict.fromkeys(boolean_columns, np.float64)))  # as in scikit-learn
    get_factors = None if class_weight is None else partial(compute_class_factors, class_weight)
    partitioned = distribute_problem(dataset, options, thread_count, get_factors)
    problem = partitioned.problem
    if (classes := problem.target.classes) is not None:
        partitioned = replace(
            partitioned, problem=ClassifierProblem(**vars(problem), classes=classes, fitted_classes=classes)
        )
    return partitioned, np.empty((0, problem.feature_count)) if isinstance(X, da.Array) else X._meta
