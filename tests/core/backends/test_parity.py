"""Every registered component trains to the same weights on every backend as on the reference."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from graphcl_core import (
    AttrMask,
    Augmentation,
    Compose,
    EdgePerturb,
    FineTune,
    GraphCL,
    Identity,
    NodeDrop,
    OneOf,
    View,
    get_estimator_class,
)
from graphcl_core.backends import select_backend, selection, unedited
from graphcl_core.backends.cuda import can_replay
from graphcl_core.backends.cuda.cuda_graph import HostAccessDetector
from graphcl_core.loader import ViewLoader
from graphcl_core.registry import AUGMENTATIONS, ENCODERS, LOSSES, METHODS
from graphcl_core.runtime import Remote, set_torch_threads
from graphcl_core.trainer import TrainingConfig, train


class ReplaceValues(Augmentation):
    def apply(self, graphs, rng):
        return View.edit(graphs, features={"value": rng.normal(size=graphs.num_nodes)})


CASES = {
    **{name: {"encoder": name} for name in ENCODERS},
    **{name: {"loss": name} for name in LOSSES},
    **{name: {"method": name} for name, method in METHODS.items() if "graph" in method.levels},
    **{name: {"views": (view(), view())} for name, view in AUGMENTATIONS.items()},
    "mean": {"encoder": "gine", "readout": "mean", "symmetric": False, "include_positive": True},
    "max": {"readout": "max"},
    "mean+max": {"encoder": "sage", "readout": "mean+max"},
    "schedule": {"schedule": "cosine", "weight_decay": 0.5},
    "threads": {"threads": 2},
    "equal views": {"encoder": "tempered", "views": (Identity(), Identity())},
    "combined views": {"encoder": "gine", "views": (OneOf(NodeDrop(), EdgePerturb()), Compose(AttrMask(), NodeDrop()))},
}

UNPADDED = ("adgcl", "graphmae", "infograph", "joao", "mvgrl")  # CUDA runs their reference


@pytest.fixture(params=["cpu", "padded", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """The padded batches of the CUDA backend also run on the CPU."""
    if request.param == "padded":
        monkeypatch.setattr("graphcl_core.backends.selection.PADDED_DEVICE_TYPES", ["cpu"])
    return "cuda" if request.param == "cuda" else "cpu"


def train_on_both_backends(graphs, device, method="graphcl", **settings):
    """Train a copy on the reference with the views that the backend drew, and compare all state, in float64."""
    model = get_estimator_class(method)(width=8, epochs=0, device=device, **settings).fit(graphs, graphs.sizes % 2)
    method = model.method_.double().train()
    method.prepare_targets(graphs)
    views = method.configure_views(model.active_views) or [Identity()]
    with torch.no_grad():  # at their initial values, batch norm's parameters can make a gradient degenerate
        for parameter in method.parameters():
            parameter += 0.1 * torch.arange(parameter.shape[-1]).sin().to(parameter)
    reference, backend = copy.deepcopy(method), select_backend(method, graphs, model.input_spec, len(views))
    config, results = TrainingConfig(3, 6, 1e-3, model.weight_decay, model.schedule), []
    for module, loader_class in ((backend.module, backend.loader_class), (reference, ViewLoader)):
        loader = loader_class(graphs, views, model.input_spec, config.batch_size, seed=0)
        loader.is_built_in = True  # so that both loaders augment all graphs at once
        with set_torch_threads(model.thread_count):
            results.append([record["loss"] for record in train(module, loader, config, Remote())])
    np.testing.assert_allclose(*results, rtol=1e-5)
    states = ({k: v for k, v in item.state_dict().items() if v.is_floating_point()} for item in (method, reference))
    torch.testing.assert_close(*states, rtol=1e-4, atol=1e-5)
    return backend.name


@pytest.mark.parametrize("case", CASES)
def test_backend_trains_as_the_reference(make_graphs, molecules, device, case):
    graphs = make_graphs(["value" if case == "feature_noise" else "kind"], "discrete" * (case == "weight_noise"))[:23]
    graphs = make_graphs(["x", "y", "value"]) if case in ("affine", "jitter", "intensity", "directional") else graphs
    graphs = molecules if case in ("descriptors", "fragment_drop", "substituent_drop") else graphs
    is_cpu = device == "cpu" and selection.PADDED_DEVICE_TYPES == ("cuda",)
    if is_cpu or device == "cuda" or case not in UNPADDED:
        backend = train_on_both_backends(graphs, device, **CASES[case])
        assert backend != "reference" or (device == "cuda" and case not in ("auto", "gcn", "nt_xent", "finetune"))
    else:
        model = get_estimator_class(case)(device="cpu").initialize(graphs)
        assert not can_replay(model.method_, model.input_spec)


@pytest.mark.parametrize("features", [[], ["kind", "value"]])
@pytest.mark.parametrize("encoder", ["gine", "molecular"])
def test_backend_trains_as_the_reference_with_constant_or_distinct_features(make_graphs, device, features, encoder):
    assert train_on_both_backends(make_graphs(features), device, encoder=encoder) != "reference"


@pytest.mark.parametrize(("weights", "directed"), [("discrete", False), ("continuous", True), (None, True)])
@pytest.mark.parametrize("case", ["auto", "gin", "gcn", "tempered", "structure2vec", "sage", "gae", "combined views"])
def test_backend_trains_as_the_reference_with_weights_and_direction(make_graphs, device, weights, directed, case):
    assert (
        train_on_both_backends(make_graphs([], weights, directed), device, **CASES[case]) != "reference"
        or device == "cuda"
    )


def test_backend_trains_as_the_reference_with_replaced_features(make_graphs, device):
    assert train_on_both_backends(make_graphs(), device, views=(ReplaceValues(), ReplaceValues())) != "reference"


@pytest.mark.parametrize("encoder", ENCODERS)
def test_transform_and_fit_batch_norm_equal_the_reference(make_graphs, encoder, monkeypatch):
    monkeypatch.setattr("graphcl_core.estimator.MIN_BACKEND_SIZE", 0)
    graphs = make_graphs(["kind", *("xy" if encoder == "directional" else "")])
    models = [GraphCL(encoder=encoder, width=8, epochs=0, backend=name).fit(graphs) for name in ("auto", "reference")]
    for model in models:
        model.fit_batch_norm(graphs)
    np.testing.assert_allclose(*(model.transform(graphs) for model in models), rtol=1e-3, atol=1e-3)


def test_nodes_are_not_merged_under_dropout(make_graphs, monkeypatch):
    monkeypatch.delattr("graphcl_core.backends.cpu.kernels.NumpyDropout.forward")  # for equal masks
    graphs, settings = make_graphs([]), {"encoder": "molecular", "dropout": 0.5, "epochs": 1, "device": "cpu"}
    models = [FineTune(backend=name, **settings).fit(graphs, graphs.sizes % 2) for name in ("auto", "reference")]
    assert models[0].backend_ != "reference"
    assert models[0].history_[0]["loss"] == pytest.approx(models[1].history_[0]["loss"], rel=1e-3)


@pytest.mark.parametrize("name", unedited.CHECKSUMS)
def test_checksums_match_the_reference_modules(name):
    """If this fails, port the edit to backends/cpu/fused_*.py, and then store the new checksum."""
    assert unedited.compute_checksum(name) == unedited.CHECKSUMS[name]


def compute_loss_with_a_custom_function(z1, z2, power=2):
    return ((z1 - z2) ** power).mean() - z1.std(0).mean()


def test_only_listed_components_are_replayed(small):
    def check(**settings):
        model = GraphCL(device="cpu", **settings).initialize(small)
        return can_replay(model.method_, model.input_spec)

    assert check() and check(encoder="resgcn") and not check(loss=compute_loss_with_a_custom_function)


def test_fastest_backend_for_the_default_model_and_for_a_new_loss(small):
    assert GraphCL(epochs=1, device="cpu").fit(small).backend_ == "fused step"
    for method in ("infograph", "mvgrl"):
        assert get_estimator_class(method)(epochs=1, device="cpu").fit(small).backend_ == "merged nodes and head"
    assert GraphCL(loss=compute_loss_with_a_custom_function, epochs=1, device="cpu").fit(small).backend_ == "fused GIN"


@pytest.mark.parametrize("case", [*ENCODERS, *LOSSES, "graphcl", "gae", "infomax", "finetune"])
def test_built_in_steps_can_be_captured(make_graphs, case, monkeypatch):
    monkeypatch.setattr("graphcl_core.backends.selection.PADDED_DEVICE_TYPES", ["cpu"])
    graphs, settings = make_graphs(["kind", "x", "y"]), dict(CASES[case])
    model = get_estimator_class(settings.pop("method", "graphcl"))(epochs=0, device="cpu", **settings)
    method, view_count = model.fit(graphs, graphs.sizes % 2).method_.train(), model.method.view_count or 1
    loader_class = select_backend(method, graphs, model.input_spec, view_count).loader_class
    batch = next(iter(loader_class(graphs, [Identity()] * view_count, model.input_spec, 8, 0)))
    (optimizer,) = method.configure_optimizers(0.01, 0.1)
    with HostAccessDetector() as detector:
        method.compute_loss(batch)["loss"].backward()
        optimizer.step()
    assert not detector.found


@pytest.mark.parametrize("read", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x + torch.tensor([1.0])])
def test_host_access_is_detected(read):
    x = torch.ones(3)
    with HostAccessDetector() as detector:
        read(x)
    assert detector.found


@pytest.mark.gpu
def test_threads_capture_and_replay_concurrently(make_graphs):
    graphs = make_graphs()

    def fit(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            model = FineTune(encoder="molecular", dropout=seed % 2 / 2, batch_size=7, seed=seed, device="cuda")
            return model.fit(graphs, graphs.sizes % 2).history_[0]["loss"]

    with ThreadPoolExecutor(8) as executor:
        np.testing.assert_allclose(list(executor.map(fit, range(16))), list(map(fit, range(16))), rtol=0.05)
