"""Update rules, convergence rates and options of individual solvers."""
