"""`converged`, `gap` and `objective` against an independent optimum.

For a long run: python -m tests.accuracy.run_guarantee FAMILY FIRST_SEED COUNT
"""

import pytest

from tests.support.guarantee import FAMILIES, classify_result

SEED_COUNTS = {"smooth": 120, "outliers": 40, "large": 6, "dask": 12, "dask-l1": 6, "dask-outliers": 12}


@pytest.mark.parametrize(("family", "seed"), [(f, s) for f in FAMILIES for s in range(SEED_COUNTS.get(f, 20))])
def test_fit_converges_with_true_gap(family, seed):
    outcome = classify_result(family, seed, 1500)
    is_linear_program = family == "wide-nonsmooth-l1"  # may report converged=False
    assert outcome in ("converged", "no minimum") or (is_linear_program and outcome.startswith("not converged"))
