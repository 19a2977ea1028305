import inspect
from typing import Annotated

import pytest
from sklearn.base import clone

from graphcl_core import GAE, GraphCL, Hyperparameter, NodeDrop, Subgraph, nt_xent
from graphcl_core.losses import NTXent
from graphcl_core.registry import AUGMENTATIONS, ENCODERS, LOSSES, METHODS, list_hyperparameters


def compute_warm_loss(z1, z2, temperature: Annotated[float, Hyperparameter("Of the softmax.", minimum=0.5)] = 0.7):
    return nt_xent(z1, z2, temperature)


@pytest.mark.parametrize(
    "settings",
    [
        {"width": 0},
        {"batch_size": 1},
        {"lr": -1},
        {"temperature": float("nan")},
        {"symmetric": "no"},
        {"epochs": 1.5},
        {"threads": 0},
        {"encoder": "transformer"},
        {"encoder": "gine"},
        {"loss": "mse"},
        {"loss": NTXent()},
        {"schedule": "linear"},
        {"backend": "fast"},
        {"views": NodeDrop()},
        {"device": "tpu"},
        {"width": 128, "encoder": lambda feature_count: None},
        {"temperature": 0.5, "loss": "barlow_twins"},
    ],
)
def test_an_invalid_setting_is_named(small, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GraphCL(**settings).fit(small)


def test_an_unknown_setting_is_refused_at_once():
    with pytest.raises(TypeError, match=r"no setting 'temprature'.*temperature"):
        GraphCL(temprature=1)
    with pytest.raises(ValueError, match="no setting 'loss'"):
        GAE().set_params(loss="nt_xent")
    with pytest.raises(ValueError, match="no setting 'walk'"):
        GraphCL().set_params(views__0__walk="depth")


def test_defaults_and_ranges_follow_the_chosen_loss(small):
    model = clone(GraphCL()).set_params(loss=compute_warm_loss)
    assert (GraphCL().temperature, model.temperature) == (0.2, 0.7) and "symmetric" not in model.get_active_settings()
    with pytest.raises(ValueError, match=r"temperature must be a number of at least 0\.5"):
        model.set_params(temperature=0.2).fit(small)


def test_the_signature_shows_the_defaults():
    defaults = {name: parameter.default for name, parameter in inspect.signature(GraphCL).parameters.items()}
    assert defaults == GraphCL().get_params(deep=False)
    assert (defaults["views"], defaults["width"], defaults["lr"]) == ((NodeDrop(0.2), Subgraph(0.2)), 32, 0.01)


@pytest.mark.parametrize("registry", [METHODS, LOSSES, ENCODERS, AUGMENTATIONS], ids=lambda registry: registry.kind)
def test_registered_components_declare_all_hyperparameters(registry):
    for component in registry.values():
        for name, declaration in list_hyperparameters(component).items():
            assert declaration.help and declaration.validate(name, declaration.default) == declaration.default
