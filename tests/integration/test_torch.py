"""Training a PyTorch module in place."""

import copy

import fastsgd
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.problems import make_well_conditioned_problem

torch = pytest.importorskip("torch")
nn, mse = torch.nn, torch.nn.functional.mse_loss
PROBLEM = make_well_conditioned_problem("squared_error", row_count=600, alpha=0)
DATA = torch.tensor(PROBLEM.X).float(), torch.tensor(PROBLEM.y[:, None]).float()
EXPECTED = fastsgd.fit(**PROBLEM.get_arguments())


def make_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(7, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 1))


def flatten_parameters(model):
    return nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


@pytest.mark.parametrize(
    "dataset", [DATA, list(zip(*DATA, strict=True)), torch.utils.data.TensorDataset(*DATA), [f.numpy() for f in DATA]]
)
def test_linear_module_reaches_optimum_in_place(dataset):
    model = nn.Linear(7, 1)
    weight = model.weight
    result = fastsgd.torch.fit(model, mse, dataset)
    assert model.weight is weight
    assert weight.grad is None
    assert_allclose(flatten_parameters(model), [*EXPECTED.coef, EXPECTED.intercept], atol=1e-3)
    assert_allclose(flatten_parameters(model), result.x, rtol=1e-6)


def test_network_trains_deterministically_and_restores_mode_and_rng():
    model = make_network().eval()
    model_copy, rng_state = copy.deepcopy(model), torch.get_rng_state()
    fastsgd.torch.fit(model, mse, DATA)
    assert not any(module.training for module in model.modules())
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert mse(model(DATA[0]), DATA[1]).item() < 1.03 * 2 * EXPECTED.objective
    fastsgd.torch.fit(model_copy, mse, DATA)
    assert (flatten_parameters(model_copy) == flatten_parameters(model)).all()


@pytest.mark.parametrize("solver", ["sls", "big_batch_armijo", "lbfgs"])
def test_trials_of_a_step_share_dropout_masks_and_update_statistics_once(solver):
    model, masks, batch_keys = make_network(), {}, []
    model[2] = nn.Tanh()
    model.register_forward_pre_hook(lambda _, inputs: batch_keys.append(inputs[0].numpy().tobytes()))
    model[3].register_forward_hook(
        lambda _, __, out: masks.setdefault(batch_keys[-1], []).append((out == 0).numpy().tobytes())
    )
    step_masks = []

    def check_masks(_):
        if step_masks:  # the first step includes the evaluations at the initial point
            assert all(len(set(batch_masks)) == 1 for batch_masks in masks.values())
            assert max(map(len, masks.values())) > 1
        step_masks.append(masks.popitem()[1][0])
        masks.clear()
        return len(step_masks) == 6

    fastsgd.torch.fit(model, mse, DATA, solver=solver, callback=check_masks)
    assert len(set(step_masks)) == 6
    assert model[1].num_batches_tracked == 6


def test_frozen_parameters_and_statistics_are_unchanged():
    model = make_network()
    model[0].requires_grad_(False)
    model[1].eval()
    before = copy.deepcopy(model)
    fastsgd.torch.fit(model, mse, DATA, max_epochs=2)
    assert torch.equal(model[0].weight, before[0].weight)
    assert torch.equal(model[1].running_mean, before[1].running_mean)
    assert not torch.equal(model[4].weight, before[4].weight)


def test_exception_restores_last_accepted_iterate():
    model, iterates = make_network(), []

    def compute_loss(outputs, targets):
        if len(iterates) == 3 and not np.array_equal(flatten_parameters(model), iterates[-1]):
            raise ZeroDivisionError
        return mse(outputs, targets)

    with pytest.raises(ZeroDivisionError):
        fastsgd.torch.fit(
            model, compute_loss, DATA, solver="sls", callback=lambda _: iterates.append(flatten_parameters(model))
        )
    assert (flatten_parameters(model) == iterates[-1]).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"dataset": torch.utils.data.DataLoader(DATA[0])}, "pass a DataLoader's .dataset"),
        ({"dataset": (DATA[0], DATA[1][1:])}, "equally many rows"),
        ({"dataset": (DATA[0] * torch.nan, DATA[1])}, "not finite"),
        ({"loss_fn": nn.MSELoss(reduction="none")}, "loss_fn must return the mean loss"),
        ({"model": nn.ReLU()}, "no parameter"),
        ({"lr": 0.1}, "no argument 'lr'"),
    ],
)
def test_invalid_argument_raises(overrides, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastsgd.torch.fit(**{"model": make_network(), "loss_fn": mse, "dataset": DATA, **overrides})


def test_class_weights_apply_on_sorted_rows():
    problem = make_well_conditioned_problem(row_count=3000)
    order, weights = np.argsort(problem.y), np.array([1.0, 9])
    X, y = torch.tensor(problem.X[order]), torch.tensor(problem.y[order])
    model, loss = nn.Linear(7, 2).double(), nn.CrossEntropyLoss(torch.tensor(weights))
    fastsgd.torch.fit(model, loss, (X, y), tol=1e-4)
    expected = fastsgd.fit(problem.X, problem.y, alpha=0, sample_weight=weights[problem.y])
    assert loss(model(X), y).item() == pytest.approx(expected.objective, rel=1e-4)


def test_nan_input_raises_with_row_index_and_keeps_statistics_finite():
    model, X = make_network(), DATA[0].clone()
    X[300, 0] = torch.nan
    with pytest.raises(ValueError, match="not finite at row 300"):
        fastsgd.torch.fit(model, mse, (X, DATA[1]))
    assert model[1].running_mean.isfinite().all()


@pytest.mark.parametrize("make_model", [lambda: nn.Linear(7, 1), make_network])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_fit_inside_autocast_uses_current_parameters(make_model, dtype):
    torch.manual_seed(0)
    model = make_model().eval()
    with torch.autocast("cpu", dtype):
        model(DATA[0])  # fills the cache of casts
        fastsgd.torch.fit(model, mse, DATA)
        loss_inside = mse(model(DATA[0]), DATA[1]).item()
    assert max(loss_inside, mse(model(DATA[0]), DATA[1]).item()) < 1.03 * 2 * EXPECTED.objective


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_fit_trains_where_gradients_are_disabled(context):
    model = nn.Linear(7, 1)
    with context():
        fastsgd.torch.fit(model, mse, DATA)
    assert_allclose(flatten_parameters(model), [*EXPECTED.coef, EXPECTED.intercept], atol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("normalize", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_norm_vectors_follow_the_weights(normalize, solver):
    torch.manual_seed(0)
    model = nn.Sequential(normalize(nn.Linear(7, 4)), nn.Linear(4, 1))
    result = fastsgd.torch.fit(model, mse, DATA, solver=solver)
    assert mse(model.eval()(DATA[0]), DATA[1]).item() == pytest.approx(result.objective, rel=1e-3)
    assert torch.linalg.matrix_norm(model[0].weight, 2).item() == pytest.approx(1, rel=0.02)
    assert result.objective < 1.01 * 2 * EXPECTED.objective


class CallCounter(nn.Module):
    def __init__(self, update):
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.update, self.observed_counts = update, []

    def forward(self, outputs, targets=None):
        self.observed_counts.append(self.count.item())
        self.update(self)
        return outputs if targets is None else mse(outputs, targets)


@pytest.mark.parametrize("is_loss", [False, True])
@pytest.mark.parametrize(
    "update",
    [
        lambda module: module.count.add_(1),
        lambda module: module.count.data.add_(1),
        lambda module: setattr(module, "count", module.count + 1),
    ],
    ids=["in_place", "through_data", "reassigned"],
)
def test_evaluations_of_a_step_share_buffers_and_update_them_once(update, is_loss):
    counter, counts_by_step = CallCounter(update), []
    model = nn.Sequential(nn.Linear(7, 1), nn.Identity() if is_loss else counter)

    def record_step(_):
        counts_by_step.append(set(counter.observed_counts))
        counter.observed_counts.clear()
        return len(counts_by_step) == 3

    fastsgd.torch.fit(model, counter if is_loss else mse, DATA, solver="lbfgs", callback=record_step)
    assert counts_by_step == [{0}, {1}, {2}]
    assert counter.count == 3


@pytest.mark.parametrize("constant", [torch.ones(3).expand(2, 3), torch.eye(3).to_sparse(), None], ids=type)
def test_constant_buffer_does_not_change_the_fit(constant):
    model = nn.Linear(7, 1)
    plain_model = copy.deepcopy(model)
    model.register_buffer("constant", constant)
    assert (fastsgd.torch.fit(model, mse, DATA).x == fastsgd.torch.fit(plain_model, mse, DATA).x).all()
    assert model.constant is constant


def test_cache_that_grows_during_a_trial_is_kept():
    model = nn.Linear(7, 1)
    model.register_buffer("ones", torch.ones(0, 1))
    model.cached_row_count = 0

    def multiply_by_cache(module, _, outputs):
        if len(outputs) > module.cached_row_count:
            module.ones, module.cached_row_count = torch.ones(len(outputs), 1), len(outputs)
        return outputs * module.ones[: len(outputs)]

    model.register_forward_hook(multiply_by_cache)
    assert fastsgd.torch.fit(model, mse, DATA).objective < 1.01 * 2 * EXPECTED.objective


@pytest.mark.parametrize("solver", ["hybrid_lbfgs", "big_batch_armijo", "coin", "auto"])
def test_batch_norm_accepts_batches_of_one_row(solver):
    model, data = make_network(), tuple(field[:65] for field in DATA)
    result = fastsgd.torch.fit(model, mse, data, solver=solver, max_epochs=3)
    assert np.isfinite(result.objective)
    assert model[1].num_batches_tracked > 0
