"""Reports a fit and its steps to scikit-learn's callbacks."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

Attributes = dict[str, Any]


class CallbackReporter:
    """Calls the hooks of the task "fit", and of one subtask for each step of the solver."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, metadata: dict[str, Any]) -> None:
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(estimator, "fit", sample_weight=sample_weight, **metadata).callback
        elif metadata:
            raise ValueError(
                f"Passing {sorted(metadata)} to fit is only supported if enable_metadata_routing=True, "
                "which sklearn.set_config sets: extra keyword arguments are metadata for the callbacks"
            )
        else:
            routed = estimator._get_manual_callback_params(sample_weight)
        arguments = {"estimator": estimator, "X": X, "y": y}
        self.begin_arguments = arguments | {"metadata": routed["on_fit_task_begin"]}
        self.end_arguments = arguments | {"metadata": routed["on_fit_task_end"]}
        self.context = estimator._init_callback_context(max_subtasks=None)
        self.previous_attributes: Attributes | None = None

    def begin_fit(self, initial_attributes: Attributes) -> None:
        self.context.call_on_fit_task_begin(**self.begin_arguments)
        self.previous_attributes = initial_attributes

    def report_step(self, attributes: Attributes) -> bool:
        """Report a finished step with the fitted attributes after it, and return whether a callback stops the fit."""
        step = self.context.subcontext(task_name="step")
        step.call_on_fit_task_begin(**self.begin_arguments, reconstruction_attributes=self.previous_attributes)
        self.previous_attributes = attributes
        return bool(step.call_on_fit_task_end(**self.end_arguments, reconstruction_attributes=attributes))

    def end_fit(self) -> None:
        self.context.call_on_fit_task_end(**self.end_arguments, reconstruction_attributes={})
