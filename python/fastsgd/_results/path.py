"""The fitted models of a regularization path."""

from __future__ import annotations  # inspect.signature must not evaluate Figure, since matplotlib is optional

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._input.arrays import FloatArray
from .figures import plot_coefficients
from .result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False, repr=False)
class Path:
    """What `fastsgd.path` returns. Each attribute has one entry for each alpha.

    Attributes
    ----------
    alphas : array of shape (m,)
    coefs : array of shape (m, d), or (m, K, d) for K > 2 classes
    intercepts : array of shape (m,), or (m, K)
    results : list of Result
        To predict, to save, or to read a fit's termination status.
    """

    alphas: FloatArray
    coefs: FloatArray
    intercepts: FloatArray
    results: list[Result]

    def plot(self) -> Figure:
        """Plot the coefficients against alpha, and return the figure."""
        return plot_coefficients(self.alphas, self.coefs, self.results[0].feature_names, self.results[0].classes)

    def __repr__(self) -> str:
        converged_count = sum(result.converged for result in self.results)
        alpha_range = f"from {self.alphas.max():.3g} to {self.alphas.min():.3g}"
        return f"fastsgd.Path: {len(self.alphas)} alphas {alpha_range}, {converged_count} converged"
