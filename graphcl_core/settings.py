"""An estimator's settings: one flat namespace over the hyperparameters that its components declare."""

import copy
import inspect
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import torch
from sklearn.base import BaseEstimator
from torch import nn

from graphcl_core.augmentations import Augmentation, Identity
from graphcl_core.data import Graphs, Nodes
from graphcl_core.encoders import Encoder, PygEncoder
from graphcl_core.methods import Method
from graphcl_core.node_loader import count_node_batches
from graphcl_core.registry import ENCODERS, LOSSES, METHODS, Component, Hyperparameter, list_hyperparameters
from graphcl_core.runtime import resolve_device
from graphcl_core.trainer import TrainingConfig

LEVELS = ("graph", "node")
IDENTITY_VIEWS = (Identity(), Identity())


@dataclass(frozen=True)
class RuntimeConfig:
    device: Annotated[str, Hyperparameter("auto, cpu, cuda or cuda:N.")] = "auto"
    threads: Annotated[
        int | None, Hyperparameter("CPU threads of a run: by default 1 for a small model, else torch's.", minimum=1)
    ] = None
    backend: Annotated[
        str, Hyperparameter("The reference runs only the readable modules.", choices=("auto", "reference"))
    ] = "auto"
    level: Annotated[
        str, Hyperparameter("What is embedded: by default, nodes if there is one graph.", choices=("auto", *LEVELS))
    ] = "auto"


def list_all_hyperparameters(include_supervised: bool = True) -> dict[str, Hyperparameter]:
    """Those of every registered component, by name. Where two components share a name, the first one's."""
    methods = (METHODS if include_supervised else METHODS.list_unsupervised()).values()
    declarations: dict[str, Hyperparameter] = {}
    for component in (ENCODERS["auto"], LOSSES["nt_xent"], *ENCODERS.values(), *LOSSES.values(), *methods):
        declarations |= list_hyperparameters(component) | declarations
    return declarations | list_hyperparameters(TrainingConfig) | list_hyperparameters(RuntimeConfig)


class Settings(BaseEstimator):
    """Takes `views`, `encoder`, `loss`, and the hyperparameters of the method, loss, encoder and trainer.

    `encoder` is a registered name, a subclass of `Encoder`, or a function from the number of node features to a PyG
    module. `loss` is a registered name, a module class or a function. `fit` refuses a setting that would have no
    effect, such as `width` for a PyG module.
    """

    method: ClassVar[type[Method]]
    views: Any  # two augmentations, once validated

    def __init__(self, views: Any = None, **settings: Any) -> None:
        """Only the given settings become attributes. The others follow the defaults of the chosen components."""
        self._assign(settings if views is None else {"views": views} | settings, TypeError)

    def __init_subclass__(cls, **options: Any) -> None:
        """Give each estimator a signature with its defaults, for `help`, tab completion and scikit-learn."""
        super().__init_subclass__(**options)
        if "method" not in vars(cls) or "__init__" in vars(cls):
            return

        def __init__(self: Settings, *arguments: Any, **settings: Any) -> None:
            Settings.__init__(self, *arguments, **settings)

        first, views, rest = inspect.signature(Settings.__init__).parameters.values()
        defaults = cls.__new__(cls)._get_defaults()
        views = inspect.Parameter("views", views.kind, default=defaults.pop("views"))
        keywords = [inspect.Parameter(name, rest.KEYWORD_ONLY, default=value) for name, value in defaults.items()]
        __init__.__signature__ = inspect.Signature([first, views, *keywords])  # type: ignore[attr-defined]
        cls.__init__ = __init__  # type: ignore[method-assign, assignment]

    def __getattr__(self, name: str) -> Any:
        if not (name.startswith("_") or name.endswith("_") or name == "method"):
            if name in (defaults := self._get_defaults()):
                return defaults[name]
            if declaration := list_all_hyperparameters().get(name):
                return declaration.default
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _get_defaults(self) -> dict[str, Any]:
        declared = {name: item.default for name, item in self.hyperparameters.items()}
        declared |= {"views": IDENTITY_VIEWS, "encoder": "auto"}
        defaults = self._get_method_defaults()  # some may be for an encoder or loss that was replaced
        return declared | {name: value for name, value in defaults.items() if name in declared or name == "loss"}

    def _get_method_defaults(self) -> dict[str, Any]:
        from_data = vars(self).get("data_defaults_", {})
        level = vars(self).get("level", "auto")
        is_node_level = str(from_data.get("level") if str(level) == "auto" else level) == "node"
        return self.method.defaults | (self.method.node_defaults if is_node_level else {}) | from_data

    def infer_defaults(self, graphs: Graphs) -> dict[str, Any]:
        """The defaults that follow the data: the level and, where nodes are sampled, fewer epochs for as many steps."""
        if not (self.level == "node" or isinstance(graphs, Nodes) or (len(graphs) == 1 and self.level == "auto")):
            return {}
        trial = self.__sklearn_clone__().set_params(level="node")
        batch_size = trial.hyperparameters["batch_size"].validate("batch_size", trial.batch_size)
        return {
            "level": "node",
            "epochs": -(-trial._get_defaults()["epochs"] // count_node_batches(graphs, batch_size)),
        }

    @property
    def active_level(self) -> str:
        return self.method.levels[0] if self.level == "auto" else self.level

    @property
    def hyperparameters(self) -> dict[str, Hyperparameter]:
        """The declarations that apply to the chosen encoder, loss and method, and to training."""
        chosen = {"encoder": "auto"} | self._get_method_defaults() | vars(self)
        loss = chosen["loss"] if "loss" in self.method.defaults else None
        loss = LOSSES.get(loss) if isinstance(loss, str) else loss
        components = [_find_encoder_class(chosen["encoder"]), loss, self.method, TrainingConfig, RuntimeConfig]
        valid_components = [item for item in components if isinstance(item, type) or inspect.isfunction(item)]
        return {name: item for part in valid_components for name, item in list_hyperparameters(part).items()}

    @property
    def encoder_class(self) -> type[Encoder]:
        return _find_encoder_class(ENCODERS.resolve(self.encoder))  # type: ignore[return-value]

    @property
    def active_views(self) -> tuple[Augmentation, ...]:
        return tuple(self.views[: self.method.view_count])

    @property
    def thread_count(self) -> int:
        return self.threads or (1 if self.width <= 64 and not self.method.has_node_head else torch.get_num_threads())

    def select_settings(self, component: Component) -> dict[str, Any]:
        """The validated constructor arguments of `component`."""
        return {
            name: item.validate(name, getattr(self, name)) for name, item in list_hyperparameters(component).items()
        }

    def get_given_settings(self) -> dict[str, Any]:
        """The settings that were passed or assigned, as opposed to defaults."""
        return {name: value for name, value in vars(self).items() if name[0] != "_" and name[-1] != "_"}

    def get_active_settings(self) -> dict[str, Any]:
        """The settings that have an effect."""
        return {name: vars(self).get(name, default) for name, default in self._get_defaults().items()}

    def list_unused_settings(self) -> list[str]:
        """The given settings that no chosen component declares, unless they have another component's default."""
        unused, known = self.get_given_settings().keys() - self._get_defaults().keys(), list_all_hyperparameters()
        return sorted(name for name in unused if name not in known or vars(self)[name] != known[name].default)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = self.get_active_settings() | self.get_given_settings()
        params |= {name: getattr(self, name) for name in self._get_param_names() if name not in params}
        for index, view in enumerate(self.views if deep and isinstance(self.views, tuple | list) else ()):
            if isinstance(view, Augmentation):
                params |= {f"views__{index}__{name}": value for name, value in view.get_settings().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Also takes nested names: `loss__temperature`, `views__0__walk`, and `views__strength` for both views."""
        params = {name.removeprefix("loss__").removeprefix("encoder__"): value for name, value in params.items()}
        self._assign({name: value for name, value in params.items() if not name.startswith("views__")}, ValueError)
        for name, value in params.items():
            match name.split("__"):
                case ["views", "0" | "1" as index]:
                    self.views = tuple(value if i == int(index) else view for i, view in enumerate(self.views))
                case ["views", *indices, key] if indices in ([], ["0"], ["1"]):
                    self.views = tuple(
                        _replace_setting(view, key, value) if indices in ([], [str(i)]) else view
                        for i, view in enumerate(self.views)
                    )
                case ["views", _, *_]:
                    raise ValueError(f"Expected views__NAME, views__0__NAME or views__1__NAME; got {name!r}.")
        return self

    def _assign(self, settings: dict[str, Any], error_class: type[Exception]) -> None:
        trial = self.__sklearn_clone__()
        trial.__dict__.update(settings)
        known = dict.fromkeys([*trial._get_defaults(), *list_all_hyperparameters(), *self.get_given_settings()])
        if unknown := [name for name in settings if name not in known]:
            names = ", ".join(trial._get_defaults())
            raise error_class(f"{type(self).__name__} has no setting {unknown[0]!r}. It has: {names}.")
        self.__dict__.update(settings)

    def __sklearn_clone__(self) -> Self:
        """Defaults stay unset, so that they follow a later change of component."""
        unfitted = type(self).__new__(type(self))
        unfitted.__dict__.update(self.get_given_settings())
        for name in {"_sklearn_output_config", "_metadata_request"} & vars(self).keys():
            setattr(unfitted, name, copy.deepcopy(getattr(self, name)))
        return unfitted

    def check_settings(self, graphs: Graphs) -> None:
        """Raise a ValueError with the first reason why these settings cannot train on `graphs`."""
        self._check_level(graphs)
        if self.method.needs_batch_operations and self.encoder_class is PygEncoder:
            raise ValueError(f"{type(self).__name__} changes how messages pass, which a PyG module does not allow.")
        views = self.views if isinstance(self.views, tuple | list) else ()
        if len(views) != 2 or not all(isinstance(view, Augmentation) for view in views):
            raise ValueError(f"views must be two augmentations, as in (NodeDrop(0.2), Identity()); got {self.views!r}.")
        if isinstance(self.encoder, nn.Module):
            raise ValueError("Pass a function that builds the encoder, such as `lambda features: MyNet(features)`.")
        if self.encoder_class.reads_edge_features == "required" and not (
            graphs.edge_features.arrays or graphs.edge_weights is not None or graphs.directed
        ):
            raise ValueError(
                f"The encoder {self.encoder!r} reads edge features, and these graphs have none. Use 'gin'."
            )
        if "loss" in self.method.defaults and not (
            isinstance(loss := LOSSES.resolve(self.loss), type) or inspect.isfunction(loss)
        ):
            raise ValueError(f"loss must be a name, a class or a function, with its settings beside it; got {loss!r}.")
        settings = self.get_active_settings()
        for name, declaration in self.hyperparameters.items():
            declaration.validate(name, settings[name])
        for name in self.list_unused_settings():
            chosen = [
                getattr(item, "__name__", item) for item in (type(self), self.encoder, settings.get("loss")) if item
            ]
            raise ValueError(f"{name} has no effect on any of {', '.join(map(str, chosen))}. Leave it out.")
        resolve_device(self.device)

    def _check_level(self, graphs: Graphs) -> None:
        requested = vars(self).get("level", "auto")
        level = self.infer_defaults(graphs).get("level", self.method.levels[0]) if requested == "auto" else requested
        name, single = type(self).__name__, len(graphs) == 1 or isinstance(graphs, Nodes)
        others = ", ".join(key for key, item in METHODS.items() if level in item.levels)  # type: ignore[attr-defined]
        if "graph" in (level, *self.method.levels) and single and not (level == "node" and level in self.method.levels):
            raise ValueError(
                f"{name} at graph level trains on batches of graphs, and this is a single graph. Use a method at node "
                "level, such as grace; or make each node's neighborhood a graph with --ego HOPS."
            )
        if level in LEVELS and level not in self.method.levels:
            raise ValueError(f"{name} does not work at {level} level. These methods do: {others}.")
        if level == "node" and requested == "auto" and not single:
            raise ValueError(
                f"{name} embeds nodes, and these are {len(graphs):,} graphs. To embed all their nodes, set the level "
                "to node; to embed the graphs, use a method such as graphcl."
            )
        if graphs.num_nodes < 2:
            raise ValueError(f"{name} needs at least 2 nodes.")


def _find_encoder_class(encoder: object) -> Component | None:
    if isinstance(encoder, str):
        return ENCODERS.get(encoder)
    return encoder if isinstance(encoder, type) and issubclass(encoder, Encoder) else PygEncoder


def _replace_setting(view: Augmentation, name: str, value: Any) -> Augmentation:
    if name == "strength":
        return view.with_strength(value)
    if name not in view.get_settings():
        raise ValueError(f"{view} has no setting {name!r}.")
    return replace(view, **{name: value})
