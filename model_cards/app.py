"""`cofe app` and the Space: one Gradio app, with Gradio's sharing, telemetry and history turned off."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cofe.model_cards.pages import render
from cofe.processing.errors import InputError

logger = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
# The browser then refuses any request to another host, whatever a later Gradio may add to its page.
_OWN_HOST_ONLY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'"
_MEGABYTES = 200  # of one study, which travels as text


def serve_app(model: str | Path, *, port: int | None = None, host: str = LOOPBACK) -> None:
    """Serve the app for a run, a model folder or a Hub id, until interrupted.

    `port` defaults to the first free one from 7860. There is no login, so whoever can reach `host` can use the model.
    """
    with running_app(model, port=port, host=host) as app, suppress(KeyboardInterrupt), _terminate_as_interrupt():
        logger.info("The app is at %s; press Ctrl-C to stop it", app.local_url)
        while app.is_running:
            time.sleep(0.2)


@contextmanager
def running_app(model: str | Path, *, port: int | None = None, host: str = LOOPBACK) -> Iterator[Any]:
    """The launched `gradio.Blocks`, for the length of the block."""
    if find_spec("gradio") is None:
        raise InputError("the app needs Gradio; run pip install 'gradio>=6.34,<7'")
    if port is not None and not 0 < port < 2**16:
        raise InputError(f"{port} is not a port; give a number from 1 to 65535")
    with TemporaryDirectory(prefix="cofe-app-") as folder, _gradio_environment(folder):
        app = _build(model, is_local=host == LOOPBACK)
        try:
            _launch(app, host, port)
            yield app
        finally:
            app.close(verbose=False)


def _build(model: str | Path, *, is_local: bool) -> Any:
    # Imported here so that a missing extra or a bad port is reported before torch loads.
    import gradio

    from cofe.inference.loading import open_cofe
    from cofe.model_cards import app_results

    loaded, turn = open_cofe(model), threading.Lock()

    def answer(request: Any) -> str:
        with turn:
            return app_results.answer(loaded, request)

    name = Path(model).resolve().name if Path(model).exists() else str(model)
    with gradio.Blocks(title="cofe", analytics_enabled=False) as app:
        # One component with a script of its own. Gradio's File keeps uploads on disk, in one folder for all who send
        # the same bytes, and its queue delivers the answers to a request that has been replaced.
        gradio.HTML(
            app_results.front_page(loaded, name, is_local),
            css_template=render("app.css.jinja"),
            js_on_load=render("app.js.jinja", megabytes=_MEGABYTES),
            server_functions=[answer],
            apply_default_css=False,
        )
    return app


def _launch(app: Any, host: str, port: int | None) -> None:
    from starlette.middleware import Middleware

    try:
        # Each switch is given because an environment variable, a notebook or a Space could otherwise turn it on.
        app.launch(
            server_name=host,
            server_port=port,
            share=False,
            run_history=False,
            enable_monitoring=False,
            mcp_server=False,
            ssr_mode=False,
            pwa=False,
            footer_links=[],
            max_file_size=1,  # closes Gradio's own upload route, which writes to disk
            app_kwargs={"middleware": [Middleware(_own_host_only)] if host == LOOPBACK else []},
            prevent_thread_lock=True,
            quiet=True,
        )
    except OSError as error:
        which = "any port tried" if port is None else f"port {port}"
        raise InputError(f"cannot listen on {which} of {host}; choose a free one with --port") from error


def _own_host_only(app: Any) -> Any:
    """ASGI middleware that gives every response the content security policy."""

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        async def send_with_policy(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                policy = (b"content-security-policy", _OWN_HOST_ONLY.encode())
                message["headers"] = [*message.get("headers", []), policy]
            await send(message)

        await app(scope, receive, send_with_policy)

    return serve


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """So that a service manager's stop clears Gradio's folder, as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _gradio_environment(folder: str) -> Iterator[None]:
    """The settings that Gradio takes from nowhere else."""
    settings = {
        "GRADIO_TEMP_DIR": folder,  # its default is one folder for all users, which it never empties
        "GRADIO_ANALYTICS_ENABLED": "False",
        # It calls itself as it starts, and that must not go to a proxy.
        "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK])),
    }
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)
