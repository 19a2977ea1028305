"""`graphcl dashboard` and `graphcl lab`. Both servers listen on the loopback interface only, and require a token."""

import html
import json
import logging
import os
import secrets
import shutil
import socket
import tempfile
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from graphcl_lab.cli import options
from graphcl_lab.cli.reader_options import reader_flags
from graphcl_lab.course import NOTEBOOK_DIRECTORY

HOST = "127.0.0.1"
JUPYTER_DIRECTORY = Path(__file__).with_name("jupyter")  # the Voila template, and JupyterLab settings without news
SHUTDOWN_FLAG = "--KernelManager.shutdown_wait_time=12"  # a kernel has half of these seconds to store its run
DASHBOARD_NOTEBOOK, FIRST_LESSON = "dashboard.ipynb", "01_quick_start.ipynb"

server_flags = options.group_flags(
    "server",
    {
        "port": click.option("--port", type=click.IntRange(0, 65535), help="[the first free port from 8866]"),
        "no_browser": click.option("--no-browser", is_flag=True, help="Only print the URL."),
        "base_url": click.option("--base-url", help="Serve under this prefix, as behind a proxy. [/]"),
    },
)


@click.command()
@click.argument("data", required=False)
@click.option("--theme", type=click.Choice(["light", "dark"]), default="light", help="[light]")
@click.option("--no-preheat", is_flag=True, help="Keep no spare kernel: less memory, but a page opens more slowly.")
@server_flags
@reader_flags
@options.runs_flag
def dashboard(
    data: str | None, theme: str, no_preheat: bool, server: options.Flags, reader: options.Flags, runs: str | None
) -> None:
    """Serve the dashboard. Each browser tab gets its own kernel."""
    from voila.app import Voila

    from graphcl_lab.cli.kernel_manager import DashboardKernelManager

    if data:
        from graphcl_lab.data import load

        load(data, **reader)  # report an invalid source in the terminal, not on the page
    request = {"folder": str(Path.cwd()), "data": data or "digits", "reader": reader}
    os.environ["GRAPHCL_DASHBOARD"] = json.dumps(request, default=str)
    os.environ["JUPYTER_WIDGETS_ECHO"] = "0"  # a kernel has one page, so no other needs a copy of each slider step
    port, token, base_url = _prepare_server(
        "The dashboard", runs, lambda: Voila.instance().kernel_manager.is_preheated, **server
    )
    manager_name = f"{DashboardKernelManager.__module__}.{DashboardKernelManager.__name__}"
    Voila.launch_instance(
        [
            str(NOTEBOOK_DIRECTORY / DASHBOARD_NOTEBOOK),
            *(f"--Voila.ip={HOST}", f"--port={port}", "--Voila.port_retries=0", f"--base_url={base_url}"),
            *(f"--Voila.token={token}", "--no-browser", "--Voila.log_level=ERROR"),
            *("--template=graphcl", f"--theme={theme}", "--VoilaConfiguration.extension_denylist=jupyterlab-plotly"),
            *("--KernelManager.transport_encryption=auto", SHUTDOWN_FLAG),
            *(f"--VoilaConfiguration.multi_kernel_manager_class={manager_name}", f"--preheat_kernel={not no_preheat}"),
            "--VoilaKernelManager.fill_delay=5",  # seconds in which the next kernel does not compete with the page
            # A tab that closes without notifying the server would otherwise leak its kernel.
            *("--MappingKernelManager.cull_idle_timeout=300", "--MappingKernelManager.cull_interval=30"),
        ],
        cookie_secret=_read_cookie_secret(),
    )


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default="graphcl-course")
@server_flags
@options.runs_flag
def lab(directory: Path, server: options.Flags, runs: str | None) -> None:
    """Copy the course into DIRECTORY [graphcl-course], and open it in JupyterLab. Existing files are kept."""
    from jupyterlab.labapp import LabApp

    copy_course(directory)
    port, token, base_url = _prepare_server("JupyterLab", runs, lambda: True, **server)
    LabApp.launch_instance(
        [
            *(f"--ServerApp.root_dir={directory.absolute()}", f"--LabApp.default_url=/lab/tree/{FIRST_LESSON}"),
            *(f"--ip={HOST}", f"--port={port}", "--ServerApp.port_retries=0", f"--ServerApp.base_url={base_url}"),
            *(f"--IdentityProvider.token={token}", "--no-browser", "--allow-root", "-y", "--log-level=WARN"),
            "--LabApp.log_level=WARN",
            *("--MappingKernelManager.transport_encryption=auto", SHUTDOWN_FLAG),
            # These three would contact external hosts for news, updates and extensions.
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
    )


def copy_course(directory: Path) -> None:
    for file in NOTEBOOK_DIRECTORY.rglob("*"):
        name = file.relative_to(NOTEBOOK_DIRECTORY)
        is_hidden = any(part.startswith((".", "__")) for part in name.parts)
        if file.is_file() and not is_hidden and not (directory / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, directory / name)


def _prepare_server(
    server_name: str,
    runs: str | None,
    is_ready: Callable[[], bool],
    port: int | None = None,
    no_browser: bool = False,
    base_url: str = "/",
) -> tuple[int, str, str]:
    """Return the port, token and base URL, and print the URL once the port accepts connections and `is_ready`."""
    # Kernels start in their notebook's directory, but should share the run store and the data of this process.
    os.environ["GRAPHCL_RUNS"] = runs or os.environ.get("GRAPHCL_RUNS") or "runs"
    for name in filter(os.environ.get, ("GRAPHCL_RUNS", "GRAPHCL_DATA")):
        os.environ[name] = str(Path(os.environ[name]).expanduser().absolute())
    for name in ("JUPYTER_PATH", "JUPYTER_CONFIG_PATH"):
        os.environ[name] = os.pathsep.join(filter(None, [str(JUPYTER_DIRECTORY), os.environ.get(name)]))
    logging.getLogger("tornado.general").setLevel(logging.ERROR)  # it warns about Jupyter's own ping settings
    port, token, base_url = _find_free_port(port), secrets.token_hex(24), f"/{base_url.strip('/')}/".replace("//", "/")
    url = f"http://{HOST}:{port}{base_url}?token={token}"

    def announce_when_ready() -> None:
        while True:
            with socket.socket() as connection:
                if connection.connect_ex((HOST, port)) == 0 and is_ready():
                    break
            time.sleep(0.05)
        click.echo(f"{server_name} is at {url}\nPress Ctrl-C to stop it.")
        if not no_browser:
            _open_in_browser(url)

    threading.Thread(target=announce_when_ready, daemon=True).start()
    return port, token, base_url


def _read_cookie_secret() -> bytes:
    """As in JupyterLab, the secret outlives the server, so that an open tab can reconnect after a restart."""
    from jupyter_core.paths import jupyter_runtime_dir, secure_write

    if not (path := Path(jupyter_runtime_dir(), "graphcl_cookie_secret")).exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with secure_write(str(path)) as file:
            file.write(secrets.token_hex(32))
    return path.read_bytes() or secrets.token_bytes(32)  # the file is empty if the disk was full


def _open_in_browser(url: str) -> None:
    """Redirect through a private file, because all local users could read the token in the browser's arguments."""
    # In the home directory and not hidden, or Ubuntu's sandboxed browsers could not read it.
    with suppress(OSError), tempfile.TemporaryDirectory(prefix="graphcl-", dir=Path.home()) as directory:
        page = Path(directory, "open.html")
        page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', encoding="utf-8")
        webbrowser.open(page.as_uri())
        time.sleep(30)


def _find_free_port(requested_port: int | None) -> int:
    for port in range(8866, 8966) if requested_port is None else [requested_port]:
        with suppress(OSError), socket.create_server((HOST, port)) as listener:
            return listener.getsockname()[1]
    raise ValueError(f"Port {port} is in use or not allowed. Choose another with --port.")
