"""Generates a flag for each hyperparameter that the core declares."""

import json
import zlib
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path

import click

type FlagSpec = list[str]  # its declaration for click, type name and help text

CONTEXT_KEY = "graphcl.hyperparameters"
TYPES = {"int": int, "float": float}


class ModelCommand(click.Command):
    """Adds the generated flags after --recipe, when the command is used. Their values go to `ctx.meta[CONTEXT_KEY]`."""

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        params = super().get_params(ctx)
        index = next((index for index, param in enumerate(params, 1) if param.name == "recipe"), None)
        if index is None or not any(param.name == "views" for param in params):  # `reproduce` takes only a recipe
            return params
        taken = {option for param in params for option in param.opts}  # `compare` has its own --method
        return [*params[:index], *(flag for flag in _build_flags() if flag.opts[0] not in taken), *params[index:]]


def _store_value(ctx: click.Context, param: click.Parameter, value: object) -> None:
    if value is not None:
        ctx.meta.setdefault(CONTEXT_KEY, {})[param.name] = value


@cache
def _build_flags() -> list[click.Option]:
    return [
        click.Option([flag], type=TYPES.get(kind), default=None, help=text, expose_value=False, callback=_store_value)
        for flag, kind, text in _load_flag_specs()
    ]


def _load_flag_specs() -> list[FlagSpec]:
    """Cached beside the core's bytecode, since importing the core takes seconds and `--help` should not."""
    core = Path(find_spec("graphcl_core").origin)  # type: ignore[union-attr, arg-type]
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in [Path(__file__), *sorted(core.parent.rglob("*.py"))]))
    cache_path = Path(cache_from_source(str(core))).with_name(f"flags-{checksum}.json")
    with suppress(OSError, ValueError):
        return json.loads(cache_path.read_text())
    specs = _describe_flags()
    with suppress(OSError):
        cache_path.parent.mkdir(exist_ok=True)
        cache_path.write_text(json.dumps(specs))
    return specs


def _describe_flags() -> list[FlagSpec]:
    from graphcl_core import GraphCL
    from graphcl_core.registry import ENCODERS, LOSSES, METHODS
    from graphcl_core.settings import list_all_hyperparameters

    specs, defaults = [], GraphCL().get_params() | {"method": "graphcl"}
    for registry in (METHODS, LOSSES, ENCODERS):
        names = ", ".join(sorted(registry.list_unsupervised()))
        text = f"{names}, or module:NAME[:SETTING=VALUE]. [{defaults[registry.kind]}]"
        specs.append([f"--{registry.kind}", "str", text])
    for name, item in list_all_hyperparameters(include_supervised=False).items():
        flag, choices = (
            f"--{name.replace('_', '-')}",
            f" One of {', '.join(item.choices)}." * bool(item.choices),
        )
        flag += f"/--{item.off_flag or f'no-{flag[2:]}'}" if item.value_type is bool else ""
        default = "" if item.default is None else f" [{item.default}]"
        specs.append([flag, getattr(item.value_type, "__name__", "str"), f"{item.help}{choices}{default}"])
    return specs
