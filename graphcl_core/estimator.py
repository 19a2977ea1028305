"""The scikit-learn interface of a method: `fit`, `transform`, `save` and `load`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from graphcl_core import serialization
from graphcl_core.augmentations import Augmentation, Identity
from graphcl_core.data import (
    REVERSE_WEIGHT,
    Columns,
    ConnectivityEncoder,
    FeatureEncoder,
    GraphBatch,
    Graphs,
    GraphSource,
    InputSpec,
    Nodes,
)
from graphcl_core.data.convert import write_pyg
from graphcl_core.data.graphs import MOLECULE_READER
from graphcl_core.encoders import Encoder, PygEncoder, PygModule
from graphcl_core.loader import Backend, ViewLoader, sample_batches
from graphcl_core.methods import Method
from graphcl_core.methods.graphcl import GraphCLMethod
from graphcl_core.node_loader import NodeLoader
from graphcl_core.registry import LOSSES, METHODS, Component
from graphcl_core.runtime import Remote, limit_threads, reserve_heap, resolve_device, seed_torch, set_torch_threads
from graphcl_core.settings import Settings
from graphcl_core.trainer import TrainingConfig, train

CHUNK_SIZE = 60_000  # nodes plus edges that a CPU embeds at a time; a GPU takes 16 times as many
MIN_BACKEND_SIZE = 20_000  # nodes plus edges; to embed fewer, the parity check takes longer than the reference
MAX_NORM_BATCHES = 16


class Estimator(TransformerMixin, Settings):
    """Learns a vector for each graph or node. A subclass only sets `method`; see `Settings` for the arguments.

    After `fit`: `method_`, `encoder_` and `head_` (torch modules), `history_` (one dict for each epoch), `backend_`
    (what trained it), and `reader_options_` (those that the lab read the graphs with).
    """

    def fit(
        self,
        X: GraphSource,
        y: ArrayLike | None = None,
        *,
        remote: Remote | None = None,
        pretrained: Estimator | None = None,
    ) -> Self:
        """Train from new weights, or from the encoder of `pretrained`. Only a supervised method reads `y`."""
        for _ in self.fit_epochs(X, y, remote=remote, pretrained=pretrained):
            pass
        return self

    def fit_epochs(
        self,
        X: GraphSource,
        y: ArrayLike | None = None,
        *,
        remote: Remote | None = None,
        pretrained: Estimator | None = None,
    ) -> Iterator[dict[str, float]]:
        """`fit` as a generator of each epoch's "epoch", "seconds" and metrics. The model is usable in between."""
        graphs, remote = Graphs.of(X).drop_labels(), remote or Remote()
        graphs = self.initialize(graphs, pretrained)._read_graphs(graphs)
        if self.method.is_supervised:
            if y is None or len(np.asarray(y)) != len(graphs):
                raise ValueError(f"{type(self).__name__} needs one row of `y` for each graph: fit(graphs, y).")
            self.method_.set_targets(torch.tensor(np.asarray(y, float), device=self.device_))  # type: ignore[operator]
        if not self.epochs:
            return
        self.method_.prepare_targets(graphs)
        config = TrainingConfig(**self.select_settings(TrainingConfig))
        views = self.method_.configure_views(self.active_views) or [Identity()]
        use_threads = partial(_use_threads, self.thread_count, self.device_)
        with use_threads(), _use_mode(self.method_, training=True):
            self.backend_, method, loader_class = self._select_backend(self.method_, graphs, len(views))
        loader = self._build_loader(loader_class, graphs, views)
        epochs = train(method, loader, config, remote)  # type: ignore[arg-type]
        with reserve_heap():
            while len(self.history_) < config.epochs and remote.wait():
                with use_threads():
                    if (record := next(epochs, None)) is None:
                        return
                self.history_.append(record)
                yield record

    def check_settings(self, graphs: Graphs) -> None:
        super().check_settings(graphs)
        if self.method.requires_molecules and not graphs.has_molecules:
            raise ValueError(
                f"{type(self).__name__} needs molecules that were read from SMILES or an SDF file, and these graphs "
                "were not. Use a method such as graphcl."
            )

    def _build_loader(
        self, loader_class: type[ViewLoader], graphs: Graphs, views: Sequence[Augmentation]
    ) -> ViewLoader:
        loader_type = NodeLoader if isinstance(graphs, Nodes) else loader_class
        loader = loader_type(graphs, views, self.input_spec, self.batch_size, self.seed)
        loader.batch_class = loader_class.batch_class
        return loader

    def initialize(self, graphs: Graphs, pretrained: Estimator | None = None) -> Self:
        """Fit the feature encoding and draw new weights, or take both from `pretrained`."""
        self.data_defaults_: dict[str, Any] = {}  # those of an earlier fit must not affect the new ones
        self.data_defaults_ = self.infer_defaults(graphs)
        self.check_settings(graphs)
        graphs = Nodes.from_graphs(graphs) if self.active_level == "node" else graphs
        if pretrained is None:
            reads_edges = self.encoder_class.reads_edge_features != "never"
            is_pyg = self.encoder_class is PygEncoder  # which gets the edges and their attributes as PyG has them
            self.node_encoding_ = FeatureEncoder.fit(graphs.whole.node_features)
            self.node_encoding_ = replace(self.node_encoding_, reserved=self.method.reserved_feature_count)
            self.edge_encoding_ = FeatureEncoder.fit(graphs.whole.edge_features if reads_edges else Columns(0))
            reverse_weight = 0 if is_pyg else REVERSE_WEIGHT
            self.connectivity_ = ConnectivityEncoder.fit(graphs.whole, reverse_weight, reads_edges and not is_pyg)
        else:
            self.set_params(encoder=pretrained.encoder, **pretrained.select_settings(pretrained.encoder_class))
            self.node_encoding_, self.edge_encoding_ = pretrained.node_encoding_, pretrained.edge_encoding_
            self.connectivity_ = pretrained.connectivity_
        self.reader_options_: dict[str, Any] = graphs.info.get("reading", {})
        self.input_paths_, self.backend_ = graphs.input_paths, "reference"
        self.history_: list[dict[str, float]] = []
        self.build_modules(sample=self._read_graphs(graphs[:2]))
        if pretrained is not None:
            self.encoder_.load_state_dict(pretrained.encoder_.state_dict())
        return self

    def build_modules(self, sample: Graphs | None = None) -> None:
        """Draw new weights for the present feature encoding. `sample` is encoded to find `embedding_size_`."""
        self.device_, feature_count = resolve_device(self.device), self.node_encoding_.width
        with seed_torch(self.seed, self.device_):
            is_pyg = self.encoder_class is PygEncoder
            edge_feature_count = self.edge_encoding_.width + self.connectivity_.width
            inputs = (self.encoder, feature_count) if is_pyg else (feature_count, edge_feature_count)
            coordinates = [self.node_encoding_.locate_coordinates()] if self.encoder_class.reads_coordinates else []
            encoder = self.encoder_class(*inputs, *coordinates, **self.select_settings(self.encoder_class))
            encoder.to(self.device_).eval()
            encoder.feature_count = feature_count
            if sample is not None:
                spec = self._build_input_spec(torch.get_default_dtype())
                with torch.no_grad():
                    self.embedding_size_: int = encoder(GraphBatch.collate(sample, spec)).shape[1]
            losses = [self._build_loss()] if "loss" in self.method.defaults else []
            self.method_: Method = self.method(
                encoder, self.embedding_size_, *losses, **self.select_settings(self.method)
            )
        self.method_.to(self.device_).eval()

    def _build_loss(self) -> Component | None:
        if isinstance(self.loss, str) and self.loss not in LOSSES:  # a loaded model embeds without a user's loss
            return None
        loss = LOSSES.resolve(self.loss)
        settings = self.select_settings(loss)
        return loss(**settings) if isinstance(loss, type) else partial(loss, **settings)

    def transform(self, X: GraphSource) -> np.ndarray:
        """The encoder's output, before the head: float32, with one row for each graph or node, in input order."""
        graphs = self._read_graphs(X)
        if isinstance(graphs, Nodes):
            with _use_mode(self.method_, training=False):
                states = next(self._encode_batches(graphs.graph, [None])).float().cpu().numpy()
            return states if np.array_equal(graphs.node_ids, np.arange(len(states))) else states[graphs.node_ids]
        embeddings = np.empty((len(graphs), self.embedding_size_), np.float32)
        chunks = graphs.list_chunks(CHUNK_SIZE * (1 if self.device_.type == "cpu" else 16))
        with _use_mode(self.method_, training=False):
            for indices, output in zip(chunks, self._encode_batches(graphs, chunks), strict=True):
                embeddings[indices] = output.cpu().numpy()
        return embeddings

    def project(self, embeddings: np.ndarray) -> np.ndarray:
        """`embeddings` after the head, where the loss compares them."""
        with set_torch_threads(self.thread_count), torch.no_grad():
            return self.method_.project(self.input_spec.to_tensor(np.array(embeddings))).float().cpu().numpy()

    def fit_batch_norm(self, graphs: Graphs) -> None:
        """Replace batch norm's running statistics, which lag behind the weights, with their mean over `graphs`."""
        norms: Any = {item: item.momentum for item in self.method_.modules() if hasattr(item, "running_mean")}
        graphs = self._read_graphs(graphs)
        batches: list[Any] = sample_batches(len(graphs), self.batch_size, np.random.default_rng(self.seed))
        batches = [None] * bool(norms) if isinstance(graphs, Nodes) else batches[:MAX_NORM_BATCHES]
        with limit_threads("blas"), _use_mode(self.method_, training=True):
            outputs = self._encode_batches(graphs.whole, batches)
            for count in range(1, len(batches) + 1):
                for norm in norms:
                    norm.momentum = 1 / count
                self.project(next(outputs)[: self.batch_size].cpu().numpy())
        for norm, momentum in norms.items():
            norm.momentum = momentum

    def _encode_batches(self, graphs: Graphs, batches: Sequence[np.ndarray | None]) -> Iterator[Tensor]:
        """A batch of None is all of `graphs`."""
        backend = Backend("reference", self._get_embedder())
        if graphs.num_nodes + graphs.num_edges >= MIN_BACKEND_SIZE:
            with set_torch_threads(self.thread_count):
                backend = self._select_backend(backend.module, graphs)
        for indices in batches:
            batch = backend.loader_class.batch_class.collate(
                graphs if indices is None else graphs[indices], self.input_spec
            )
            if self.active_level == "node":
                batch.select_targets(np.arange(graphs.num_nodes))
            with set_torch_threads(self.thread_count), seed_torch(0, self.device_), torch.no_grad():
                output = backend.module(batch)
            yield output

    def _get_embedder(self) -> Encoder:
        return self.encoder_ if self.method.embed is Method.embed else _MethodEmbedder(self.method_)

    def batch(self, *views: Graphs) -> GraphBatch:
        """The input of `encoder_`, for one or more views of the same graphs."""
        graphs = Graphs.concat([view.whole for view in views]).with_direction(self.connectivity_.directed)
        batch = GraphBatch.collate(graphs, self.input_spec, len(views))
        return batch.select_targets(np.arange(graphs.num_nodes)) if self.active_level == "node" else batch

    def contrast(self, *views: Graphs) -> dict[str, Tensor]:
        """The loss and the other metrics of one batch."""
        return self.method_.compute_loss(self.batch(*views))

    def list_ignored_inputs(self, graphs: Graphs) -> list[str]:
        """What `graphs` hold that this model does not read: "edge weights", "edge direction" or "edge features"."""
        model = (
            self
            if hasattr(self, "method_")
            else clone(self).set_params(device="cpu").initialize(graphs if len(graphs) == 1 else graphs[[0, -1]])
        )
        is_fitted, keywords = model is self, getattr(model.encoder_, "keywords", {"edge_weight", "edge_attr"})
        module = getattr(model.encoder_, "module", None)  # PyG's own models accept arguments that they then ignore
        is_read = {name: name in keywords and getattr(module, f"supports_{name}", True) for name in keywords}
        reads_features = is_read.get("edge_attr") and self.encoder_class.reads_edge_features != "never"
        reads_weights = is_read.get("edge_weight") and (not is_fitted or self.connectivity_.weighted)
        ignored = {
            "edge weights": graphs.edge_weights is not None and not reads_weights,
            "edge direction": graphs.directed and not model.connectivity_.directed,
            "edge features": graphs.edge_features.arrays and not (reads_features and model.edge_encoding_.names),
        }
        return [name for name, is_ignored in ignored.items() if is_ignored]

    def to_pyg(self) -> nn.Module:
        """A copy of the encoder. `module(x, edge_index, batch)` equals `transform` for data from `encode_pyg`."""
        check_is_fitted(self)
        encoder = copy.deepcopy(self._get_embedder())
        return PygModule(encoder, self.node_encoding_.width, self.connectivity_, self.active_level).eval()

    def encode_pyg(self, X: GraphSource) -> list[Any]:
        """PyG `Data` objects on the CPU, with the features encoded as this model reads them."""
        graphs = self._read_graphs(X).whole
        graphs = replace(graphs, edge_weights=graphs.get_weights() if self.connectivity_.weighted else None)
        data_list = write_pyg(graphs, self.node_encoding_, self.edge_encoding_)
        for data in data_list:
            if data.edge_attr is not None:  # see `PygModule`
                sums = data.x.new_zeros(data.num_nodes, data.edge_attr.shape[1])
                for nodes in data.edge_index[0 if graphs.directed else 1 :]:
                    sums.index_add_(0, nodes, data.edge_attr)
                data.x = torch.cat([data.x, sums], dim=1)
        return data_list

    def save(self, path: str | Path) -> None:
        """Write one safetensors file, with the settings, feature encoding and reader options in its header."""
        check_is_fitted(self)
        serialization.save_model(self, Path(path))

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        device: str = "auto",
        encoder: Component | str | None = None,
        method: Component | None = None,
    ) -> Estimator:
        """Read a model file or a run directory, as the estimator that was saved.

        Code is not stored, so a user-defined `encoder` or `method` must be passed again.
        """
        header, weights = serialization.read_model(Path(path))
        name = header["method"] or serialization.describe_component(METHODS, method or "graphcl")
        offered = (item for item in (method, getattr(cls, "method", None)) if item)
        method = next(
            (item for item in offered if serialization.describe_component(METHODS, item) == name), METHODS.get(name)
        )
        if method is None:
            raise ValueError(f"This model has your own method: use load(path, method={name}).")
        model_class = cls if getattr(cls, "method", None) is method else get_estimator_class(method)
        return serialization.restore_model(model_class(), header, weights, device, encoder)

    @property
    def encoder_(self) -> Encoder:
        return self.method_.encoder

    @property
    def head_(self) -> nn.Module:
        return self.method_.head

    @property
    def input_spec(self) -> InputSpec:
        return self._build_input_spec(next(self.method_.parameters()).dtype)

    def _build_input_spec(self, dtype: torch.dtype) -> InputSpec:
        encodings = (self.node_encoding_, self.edge_encoding_, self.connectivity_)
        return InputSpec(*encodings, self.device_, dtype, self.active_level, self.encoder_class.reads_sparse_features)

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"e{index}" for index in range(self.embedding_size_)], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.transformer_tags.preserves_dtype = False, []
        return tags

    def _read_graphs(self, X: GraphSource) -> Graphs:
        """`X` with the features, weights and direction that the model was fitted to."""
        check_is_fitted(self)
        names, reading = (self.node_encoding_.names, self.edge_encoding_.names), self.reader_options_
        graphs = Graphs.of(X, *names, self.connectivity_.weighted, reading)
        if graphs.info.get("reading", {}).get("normalization") not in (None, reading.get("normalization")):
            graphs = resolve_name(f"{MOLECULE_READER}:match_normalization")(graphs, reading, names[0])
        if isinstance(graphs, Nodes) and self.active_level == "graph":
            raise ValueError(
                "This model embeds graphs, and these are the nodes of one graph. Read them with --ego HOPS."
            )
        graphs = graphs.with_direction(self.connectivity_.directed)
        return Nodes.from_graphs(graphs) if self.active_level == "node" else graphs

    def _select_backend(self, module: nn.Module, graphs: Graphs, view_count: int = 1) -> Backend:
        if self.backend == "reference" or not find_spec("graphcl_core.backends"):
            return Backend("reference", module)
        from graphcl_core.backends import select_backend

        return select_backend(module, graphs.whole, self.input_spec, view_count)


class _MethodEmbedder(Encoder):
    """The `embed` of a method that has its own, as an encoder."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method, self.training = method, method.training

    def forward(self, batch: GraphBatch) -> Tensor:
        return self.method.embed(batch)


@contextmanager
def _use_threads(thread_count: int, device: torch.device) -> Iterator[None]:
    uses_numpy_blas = device.type == "cpu" and thread_count == 1
    with set_torch_threads(thread_count), limit_threads("blas") if uses_numpy_blas else nullcontext():
        yield


@contextmanager
def _use_mode(module: nn.Module, training: bool) -> Iterator[None]:
    was_training = module.training
    module.train(training)
    try:
        yield
    finally:
        module.train(was_training)


class GraphCL(Estimator):
    """Graph contrastive learning (You et al. 2020) as a scikit-learn transformer. Labels are never used."""

    method = GraphCLMethod


def get_estimator_class(method: str | Component) -> type[Estimator]:
    """The estimator of a method, given as a registered name or a subclass of `Method`."""
    method = METHODS.resolve(method)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise ValueError(f"method must be a name or a subclass of Method; got {method!r}.")
    return GraphCL if method is GraphCLMethod else _define_estimator_class(method)  # type: ignore[arg-type]


@cache
def _define_estimator_class(method: Any) -> type[Estimator]:
    members = {"method": method, "__doc__": method.__doc__, "__module__": "graphcl_core"}
    return type(method.__name__.removesuffix("Method"), (Estimator,), members)
