"""The `graphcl` command. Each command imports its dependencies when it runs, so that `--help` is fast."""

import io
import sys
import warnings
from importlib import import_module

import click

from graphcl_lab.cli import serve
from graphcl_lab.execution.process import configure_memory, ignore_pyg_import_warning, interrupt_on_sigterm

# Each is defined in the module of the same name.
_WORKFLOW_COMMANDS = ("train", "sweep", "preservation", "recommend", "compare", "reproduce")
_INFERENCE_COMMANDS = ("embed", "predict", "search", "explain")
_UTILITY_COMMANDS = ("info", "components", "runs", "report", "doctor", "export_course")


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    if not issubclass(category, DeprecationWarning):  # Jupyter warns about its own code, which a user cannot fix
        click.echo(f"Warning: {message}", err=True)


def _is_interrupt(error: BaseException | None) -> bool:
    """A KeyboardInterrupt inside a numba call surfaces as the cause of a SystemError."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__))


class _CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        """Report a user error as one message, without a traceback."""
        with warnings.catch_warnings(), interrupt_on_sigterm():
            warnings.showwarning = _show_warning
            ignore_pyg_import_warning()
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click exits without a message
            except SystemError as error:
                if not _is_interrupt(error):
                    raise
                raise click.Abort from None
            except (ValueError, OSError) as error:
                raise click.ClickException(str(error)) from None
            except (MemoryError, RuntimeError) as error:
                if isinstance(error, RuntimeError) and "memory" not in str(error):
                    raise
                raise click.ClickException("Out of memory. Try a smaller --batch-size or --width.") from None


@click.group(cls=_CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="graphcl-lab")
def main() -> None:
    """A lab for graph contrastive learning.

    DATA is digits, chembl, communities, the name of a public data set, a file or a directory.
    """
    configure_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a redirected report would fail to encode −
        sys.stdout.reconfigure(encoding="utf-8")


main.add_command(serve.dashboard)
main.add_command(serve.lab)
for name in (*_WORKFLOW_COMMANDS, *_INFERENCE_COMMANDS, *_UTILITY_COMMANDS):
    main.add_command(getattr(import_module(f"{__name__}.{name}"), name))
