"""Trains a PyTorch module with no learning rate. Nothing here is compiled against PyTorch."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, TensorDataset, default_collate

from ._input.arrays import FloatArray, IndexArray
from ._input.checks import check_float
from ._results.summary import Minimum
from ._solvers.composition import Solver
from ._solvers.custom_objective import minimize_custom_objective
from ._solvers.options import Callback, SolverOptions
from .batch import Fixed
from .sampling import InOrder
from .step import Prodigy

__all__ = ["fit"]

MAX_LBFGS_PARAMETER_COUNT = 1000
MIN_STEP_COUNT = 1000  # for a network, where the data and max_epochs allow


def fit(
    model: torch.nn.Module,
    loss_fn: Callable[[Any, Any], torch.Tensor],
    dataset: Any,
    *,
    solver: str | Solver = SolverOptions.solver,
    tol: float | None = None,
    max_epochs: float | None = None,
    chunk_size: int = 1024,
    **options: Any,
) -> Minimum:
    """Train `model` in place, and return the summary of the run. Frozen parameters are not changed.

    Parameters
    ----------
    loss_fn : function
        `loss_fn(model(*inputs), targets)` returns the mean loss of a batch.
    dataset : (inputs, targets) as tensors or arrays, or a Dataset with a length
        The last field of a row is its target, and the others go to the model.
    solver : str or Solver
        "auto" takes Adam's steps with the size of `step.Prodigy`, which decays to 0 at `max_epochs`. A model of at most
        1,000 parameters with no dropout or stateful buffers gets `fastsgd.minimize`'s "auto".
    tol : float or None
        As in `fastsgd.minimize`. A network is usually trained for a number of epochs, so the default is None.
    max_epochs : float
        None means 10, or more on small data, and 200 for such a small model.
    chunk_size : int
        The maximum number of rows in one forward pass.
    **options
        `max_time`, `callback`, `monitor`, `progress` and `random_state`, as in `fastsgd.minimize`. During a callback,
        the model holds the current parameters.
    """
    if unknown := sorted(options.keys() - {"max_time", "callback", "monitor", "progress", "random_state"}):
        raise TypeError(f"fit() has no argument {unknown[0]!r}")
    objective = _ModuleObjective(model, loss_fn, _read_dataset(dataset))
    row_count, start = len(objective.dataset), objective.point
    with objective.enter_training():
        is_stochastic = objective.is_stochastic()
        is_network = is_stochastic or start.size > MAX_LBFGS_PARAMETER_COUNT
        if max_epochs is None:
            max_epochs = max(10, math.ceil(MIN_STEP_COUNT * min(row_count, 32) / row_count)) if is_network else 200
        tol = None if tol is None else check_float("tol", tol, 0)
        solver_options = SolverOptions(solver=solver, tol=tol, max_epochs=max_epochs, **options)
        if solver_options.composition is None and is_network:
            batch_size = int(np.clip(row_count * solver_options.max_epochs / MIN_STEP_COUNT, 16, 64))
            solver = Solver(batch=Fixed(batch_size), step=Prodigy(solver_options.max_epochs))
            solver_options = replace(solver_options, solver=solver)
        # Batch normalization and a loss with class weights need identically distributed chunks, even of sorted rows.
        if solver_options.composition is None or not isinstance(solver_options.composition.sampling, InOrder):
            objective.row_order = np.random.default_rng(solver_options.seed).permutation(row_count)
        if solver_options.callback is not None:
            solver_options = replace(solver_options, callback=partial(objective.run_callback, solver_options.callback))
        result = minimize_custom_objective(
            objective.evaluate, start, row_count, solver_options, chunk_size, is_stochastic
        )
        objective.point = result.x
    return result


def _read_dataset(dataset: Any) -> Any:
    if isinstance(dataset, (tuple, list)) and all(isinstance(field, (torch.Tensor, np.ndarray)) for field in dataset):
        if len(dataset) < 2 or len({field.shape[:1] for field in dataset}) > 1:
            shapes = [tuple(field.shape) for field in dataset]
            raise ValueError(f"dataset must be (inputs, targets) with equally many rows, but has the shapes {shapes}")
        dataset = TensorDataset(*(torch.as_tensor(field).detach() for field in dataset))
    if isinstance(dataset, (IterableDataset, torch.Tensor)) or not hasattr(dataset, "__getitem__"):
        raise TypeError(
            f"dataset must be (inputs, targets) or a Dataset that can be indexed, not {type(dataset).__name__}: "
            "the solver draws its own batches, so pass a DataLoader's .dataset"
        )
    if len(dataset) == 0:
        raise ValueError("dataset has no rows")
    return dataset


def _check_finite_rows(fields: list[Any], rows: IndexArray) -> None:
    for field in fields:
        if (
            isinstance(field, torch.Tensor)
            and (is_nonfinite := ~field.isfinite().reshape(len(rows), -1).all(dim=1)).any()
        ):
            raise ValueError(f"dataset has a value that is not finite at row {rows[is_nonfinite.numpy()][0]}")


class _SavedBuffer:
    """One buffer at one moment, such as a running mean or a singular vector of a spectral norm."""

    def __init__(self, module: torch.nn.Module, name: str, tensor: torch.Tensor) -> None:
        self.module, self.name, self.tensor = module, name, tensor
        self.version, self.values = tensor._version, tensor.detach().clone()

    def has_changed(self) -> bool:
        return getattr(self.module, self.name) is not self.tensor or self._was_written()

    def restore(self) -> None:
        """Undo a write or a replacement. A change of shape is kept, since it initializes a cache or an observer."""
        current = getattr(self.module, self.name)
        if current is None or current.shape != self.values.shape:
            return
        if current is not self.tensor:
            setattr(self.module, self.name, self.tensor)
        if self._was_written():  # a constant may be an expanded view, which copy_ rejects
            self.tensor.detach().copy_(self.values)

    def _was_written(self) -> bool:
        """The version counter detects a write of equal values, but misses those of batch norm or to `.data`."""
        if self.tensor._version != self.version:
            return True
        return self.tensor.layout == torch.strided and not torch.equal(self.tensor, self.values)


def _restore_buffers(saved_buffers: Iterable[_SavedBuffer]) -> None:
    for saved in saved_buffers:
        saved.restore()


class _ModuleObjective:
    """The loss of a module as a function of a flat parameter vector."""

    def __init__(self, model: torch.nn.Module, loss_fn: Callable[[Any, Any], torch.Tensor], dataset: Any) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        self.model, self.loss_fn, self.dataset = model, loss_fn, dataset
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if not self.parameters:
            raise ValueError("model has no parameter that requires a gradient")
        if any(parameter.is_complex() or parameter.device.type != "cpu" for parameter in self.parameters):
            raise ValueError("model's parameters must be real, and on the CPU")
        self.sizes = [parameter.numel() for parameter in self.parameters]
        # The last iterate.
        self.point: FloatArray = torch.cat([p.detach().double().ravel() for p in self.parameters]).numpy()
        self.row_order: IndexArray | None = None
        self.gradient = np.empty_like(self.point)
        self.modules = [*model.modules(), *(loss_fn.modules() if isinstance(loss_fn, torch.nn.Module) else ())]
        self.step_buffers: list[_SavedBuffer] = []  # as the first evaluation of the current step found them

    @contextmanager
    def enter_training(self) -> Iterator[None]:
        """On any exit, restore the modes and PyTorch's random state, and load the last iterate, not a trial point."""
        with self._preserve_modes():
            if not self.model.training:  # otherwise, a submodule in evaluation mode keeps that mode
                self.model.train()
            try:
                with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
                    yield
            finally:
                self.load_parameters(self.point)

    @contextmanager
    def _preserve_modes(self) -> Iterator[None]:
        modes = {module: module.training for module in self.model.modules()}
        try:
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode

    def is_stochastic(self) -> bool:
        """Whether the model draws random numbers, updates buffers or normalizes by the statistics of a batch."""
        saved_buffers = self._save_buffers()
        try:
            self.evaluate(self.point, np.arange(min(len(self.dataset), 8)), 0, True)
            has_state = any(saved.has_changed() for saved in saved_buffers)
        finally:
            _restore_buffers(saved_buffers)
        has_used_generator = not torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(0).get_state())
        self.step_buffers = []
        return has_used_generator or has_state or self._uses_batch_statistics()

    def _uses_batch_statistics(self) -> bool:
        return any(module.training and hasattr(module, "running_mean") for module in self.modules)

    def _save_buffers(self) -> list[_SavedBuffer]:
        return [
            _SavedBuffer(module, name, tensor)
            for module in self.modules
            for name, tensor in module.named_buffers(recurse=False)
        ]

    def load_parameters(self, x: FloatArray) -> None:
        for parameter, block in zip(self.parameters, torch.split(torch.from_numpy(x), self.sizes), strict=True):
            parameter.detach().copy_(block.view(parameter.shape))
        torch.clear_autocast_cache()  # it holds casts of the previous values until the outermost autocast exits

    def run_callback(self, callback: Callback, state: SimpleNamespace) -> object:
        self.load_parameters(state.x)
        with self._preserve_modes():  # it may call eval()
            return callback(state)

    def evaluate(
        self, x: FloatArray, rows: IndexArray, seed: int, is_first_evaluation: bool
    ) -> tuple[float, FloatArray]:
        """All the evaluations of a step start from the same buffers and `seed`. Only the first updates the buffers."""
        self.load_parameters(x)
        saved_buffers = self._save_buffers()
        if is_first_evaluation:
            self.point, self.step_buffers = x, saved_buffers
        if len(rows) == 1 and self._uses_batch_statistics():  # one row has no variance, so a random row is added
            row_count = len(self.dataset)
            rows = np.append(rows, (rows[0] + 1 + seed % max(1, row_count - 1)) % row_count)
        rows = rows if self.row_order is None else self.row_order[rows]
        torch.default_generator.manual_seed(seed)
        try:
            if not is_first_evaluation:
                _restore_buffers(self.step_buffers)
            *inputs, targets = self._fetch_rows(rows)
            loss = self.loss_fn(self.model(*inputs), targets)
            if not isinstance(loss, torch.Tensor) or loss.numel() != 1 or not loss.requires_grad:
                raise ValueError("loss_fn must return the mean loss, as a tensor of one number that has a gradient")
            with torch.autocast("cpu", enabled=False):  # the backward pass takes its dtypes from the forward pass
                gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
            if not loss.isfinite():
                _check_finite_rows([*inputs, targets], rows)
            elif is_first_evaluation:
                saved_buffers = []
        finally:
            _restore_buffers(saved_buffers)
        for block, gradient in zip(torch.split(torch.from_numpy(self.gradient), self.sizes), gradients, strict=True):
            block.zero_() if gradient is None else block.view(gradient.shape).copy_(gradient.to_dense())
        return loss.item(), self.gradient

    def _fetch_rows(self, rows: IndexArray) -> Any:
        if type(self.dataset) is TensorDataset:
            return [field.index_select(0, torch.from_numpy(rows)) for field in self.dataset.tensors]
        fields = default_collate([self.dataset[row] for row in rows.tolist()])
        if not isinstance(fields, (tuple, list)) or len(fields) < 2:
            raise TypeError("each row of dataset must be a tuple (input, target)")
        return fields
