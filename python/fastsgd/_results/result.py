"""A fitted linear model."""

from __future__ import annotations  # inspect.signature must not evaluate Figure, since matplotlib is optional

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._input.alignment import pair_rows
from .._input.arrays import FloatArray
from .._input.containers import is_dask, is_frame
from .._input.features import read_features
from .._input.losses import LINEAR_PREDICTOR_RESPONSE, get_mean_response, get_probability_response
from .._input.schema import Schema, create_numeric_schema
from .._model.prediction import compute_predictions
from .summary import SolverSummary

if TYPE_CHECKING:
    pass


MAX_HTML_ROW_COUNT = 12  # rows and classes of the coefficients, in a notebook


@dataclass(eq=False, repr=False, kw_only=True)
class Result(SolverSummary):
    """What `fastsgd.fit` returns.

    Attributes
    ----------
    coef : array of shape (d,), or (K, d) for K > 2 classes
    intercept : float, or array of shape (K,)
    classes : sorted array, or None for regression
        With two classes, the last is the positive one.
    feature_names : tuple of str, or None
        One for each coefficient. A level of a category is named as in "color[red]".
    schema : tuple of (name, levels, has_base), or None
        The columns of a frame that had categories.
    alpha, l1_ratio : float
        Those of the objective that was minimized. None in a model that was saved in format version 1.
    feature_scales : array of shape (d,), or None
        The penalty is on `feature_scales * coef`, or with None on `coef`.
    epsilon : float, or None
        The threshold that was used, if the loss has one.
    objective : float
        F at these coefficients, on all rows.
    gap : float
        A bound on F - F*, or infinity.
    converged : bool
        Whether F - F* <= tol * max(F*, tol * F0) was proved.
    message : str
        Why the fit stopped.
    solver : str
        The method that ran.
    n_epochs : float
        Rows drawn, over n.
    history : dict of equal-length arrays
        One entry for each step, thinned to about a thousand.
    """

    coef: FloatArray
    intercept: float | FloatArray
    classes: NDArray[Any] | None
    feature_names: tuple[str, ...] | None
    schema: Schema | None = None
    loss: str
    multiclass: str | None
    needs_offset: bool
    alpha: float | None = None
    l1_ratio: float | None = None
    feature_scales: FloatArray | None = None
    epsilon: float | None = None
    gap: float

    def decision_function(self, X: Any, *, offset: ArrayLike | None = None) -> Any:
        """Return the linear predictors X w + b + offset, of shape (n,), or (n, K) for K > 2 classes."""
        return self._compute_response(X, offset=offset, response=LINEAR_PREDICTOR_RESPONSE)

    def predict(self, X: Any, *, offset: ArrayLike | None = None) -> Any:
        """Return the most probable class, or for regression the fitted value, which under a log link is the mean."""
        response = "label" if self.classes is not None else get_mean_response(self.loss)
        return self._compute_response(X, offset=offset, response=response)

    def predict_proba(self, X: Any, *, offset: ArrayLike | None = None) -> Any:
        """Return each class's probability, of shape (n, K), for `log_loss` and `modified_huber`."""
        return self._compute_response(X, offset=offset, response=get_probability_response(self.loss, self.multiclass))

    def _compute_response(self, X: Any, offset: ArrayLike | None, response: str) -> Any:
        if type(X) is not np.ndarray and is_dask(X):
            from .dask_prediction import predict_partitions

            zero_row = np.zeros((1, self.coef.shape[-1]))
            meta = self._compute_response(zero_row, None if offset is None else 0, response)[:0]
            return predict_partitions(partial(self._compute_response, response=response), X, offset, meta)
        if offset is not None:
            offset = pair_rows(X, offset=offset)["offset"]
        features = read_features(X, self._frame_schema if is_frame(X) else None)
        predictions = compute_predictions(features, self.coef, self.intercept, response, offset, self.needs_offset, 0)
        return self.classes.take(predictions) if self.classes is not None and response == "label" else predictions

    @property
    def _frame_schema(self) -> Schema | None:
        return self.schema or create_numeric_schema(self.feature_names or ())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `fastsgd.load` reads, in this and every later version."""
        from .storage import write_model

        write_model(vars(self), path)

    def summary(self) -> str:
        """Return the coefficients as a table of text, with a row for each column of X."""
        rows = self._format_coefficients(None)
        width = max(len(row[0]) for row in rows)
        return "\n".join(f"{name:{width}}" + "".join(f" {cell:>13}" for cell in cells) for name, *cells in rows)

    def _format_coefficients(self, max_count: int | None) -> list[list[str]]:
        coef = np.atleast_2d(self.coef)[:max_count, :max_count]
        names = ["intercept", *(self.feature_names or (f"x{j}" for j in range(coef.shape[1])))]
        headers = ["coef"] if self.classes is None or self.coef.ndim == 1 else map(str, self.classes[:max_count])
        values = np.vstack([np.atleast_1d(self.intercept)[:max_count], coef.T])
        return [["", *headers], *([name, *(f"{v:.6g}" for v in row)] for name, row in zip(names, values, strict=False))]

    def _format_fields(self) -> dict[str, str]:
        classes = "" if self.classes is None else f", {len(self.classes)} classes"
        descriptions = {"model": f"{self.loss}, {self.coef.shape[-1]} columns{classes}"}
        if self.alpha is not None:
            standardized = "" if self.feature_scales is None else ", on standardized columns"
            descriptions["penalty"] = f"alpha={self.alpha:.3g}, l1_ratio={self.l1_ratio:g}{standardized}"
        return descriptions | super()._format_fields()

    def _repr_html_(self) -> str:
        import html

        def format_table(rows: Iterable[Sequence[str]]) -> str:
            cells = (
                (f"<th>{html.escape(name)}</th>", *(f"<td>{html.escape(c)}</td>" for c in values))
                for name, *values in rows
            )
            return "<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in cells) + "</table>"

        tables = (
            format_table(self._format_fields().items()),
            format_table(self._format_coefficients(MAX_HTML_ROW_COUNT)),
        )
        note = "<p>summary() lists all the coefficients.</p>" if max(self.coef.shape) > MAX_HTML_ROW_COUNT else ""
        return "".join(["<b>fastsgd.Result</b>", *tables, note])


def load(path: str | os.PathLike[str]) -> Result:
    """Read a model that `Result.save` wrote. The file holds no code. A corrupt one raises a ValueError."""
    from .storage import read_model

    return Result(**read_model(path))
