"""Selects the model whose method Views and Loss display."""

from graphcl_core import Estimator
from graphcl_core.registry import LOSSES
from graphcl_lab.widgets.run_labels import format_component_label
from graphcl_lab.widgets.state import HYPERPARAMETERS, State
from graphcl_lab.workflows.recording import Checkpoint

MODEL_TRAITS = f"recording epoch checkpoint_revision custom_settings {' '.join(HYPERPARAMETERS)}"
TRAINING_INTERVAL_SECONDS = 0.5  # between updates, while a run needs the CPU
SINGLE_GRAPH_NOTE = "Training needs several graphs, and this is one."


def format_method_label(model: Estimator) -> str:
    """For example, "GraphCL with Barlow Twins" or "GraphMAE"."""
    label, loss = format_component_label(model.method), _get_loss(model)
    loss = LOSSES.get(loss, loss) if isinstance(loss, str) else loss
    return f"{label} with {format_component_label(loss) if callable(loss) else loss}" if loss else label


def _get_loss(model: Estimator) -> object:
    return model.loss if "loss" in model.method.defaults else None


class DisplayedModel:
    """The displayed run if it has the chosen method and loss, and otherwise an untrained model that has them."""

    def __init__(self, state: State) -> None:
        self.state, self._key = state, object()

    def select(self, prefers_run: bool = False) -> tuple[Checkpoint, str]:
        """Return a checkpoint and its label. With `prefers_run`, any run that is displayed is selected."""
        state, run, model = self.state, self.state.recording, self.state.create_model()
        is_chosen = (run.settings.method, _get_loss(run.settings)) == (model.method, _get_loss(model))
        if run.number and (prefers_run or is_chosen):
            return state.checkpoint, run.format_checkpoint(state.checkpoint)
        return self.get_untrained(), "before training" + f" (not {run.title})" * bool(run.number)

    def get_untrained(self) -> Checkpoint:
        """Return the initial weights of the next run. They are drawn again only if a setting has changed."""
        state, model = self.state, self.state.create_model().set_params(device="cpu")
        settings = model.get_active_settings() | {"views": None, "epochs": None}
        if (key := (state.graphs, model.method, settings)) != self._key:
            self._key, self._untrained = key, Checkpoint(state.graphs, 0, model)
        return self._untrained
