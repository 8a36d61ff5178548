"""Checks the convergence guarantee on more seeds and larger problems than test_guarantee.py does."""

import argparse
from collections import Counter

from tests.support.guarantee import FAMILIES, classify_result

MAX_ROWS = 5000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int, help="number of consecutive seeds")
    arguments = parser.parse_args()
    outcome_counts = Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        outcome = classify_result(arguments.family, seed, MAX_ROWS)
        outcome_counts[outcome.partition(":")[0]] += 1
        if ":" in outcome:
            problem, tol = FAMILIES[arguments.family](seed, MAX_ROWS)
            settings = f"K={problem.output_count} alpha={problem.alpha:.1e} tol={tol:.1e}"
            print(seed, problem.loss, problem.X.shape, settings, outcome, flush=True)
    print(arguments.family, dict(outcome_counts))


if __name__ == "__main__":
    main()
