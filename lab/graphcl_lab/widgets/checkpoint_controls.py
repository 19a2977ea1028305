"""The controls that select the displayed run and epoch."""

import math
from functools import partial

import ipywidgets as w

from graphcl_lab.widgets.components import set_visible
from graphcl_lab.widgets.controls import Binding
from graphcl_lab.widgets.instrument import Instrument
from graphcl_lab.widgets.run_labels import get_run_options
from graphcl_lab.widgets.training import ACTIVE_STATUSES


def build_checkpoint_controls(instrument: Instrument) -> list[w.DOMWidget]:
    """Return a run menu, an epoch slider, and a Train button that is visible while the displayed run is untrained."""
    state, controls = instrument.state, instrument.controls

    def get_last_epoch() -> int:
        return math.ceil(state.recording.frames[-1].epoch)

    def update_range() -> None:
        with controls.suppress_callbacks():
            slider.max, slider.disabled = max(get_last_epoch(), 1), not get_last_epoch()
        set_visible(train_button, not get_last_epoch() and state.status not in ACTIVE_STATUSES)

    instrument.subscribe("recording checkpoint_revision status", update_range)  # before the slider's value is set
    menu = controls.create_menu("Run", "recording", partial(get_run_options, state), "recordings score_revision")
    epoch = Binding(
        lambda: math.ceil(state.checkpoint.epoch),
        lambda value: state.update(epoch=None if value >= get_last_epoch() else value),
        "epoch recording checkpoint_revision",
    )
    slider, on_done = controls.create_slider("Epoch", epoch, 0, 1, 1, "d"), partial(instrument.set_error, "training")
    train_button = controls.create_button("Train", partial(instrument.training.play, on_done), primary=True)
    return [menu.add_class("gcl-wide"), slider, train_button]
