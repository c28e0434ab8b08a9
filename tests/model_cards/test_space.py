"""The Space's files, and its app.py started as a Space starts it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from zipfile import ZipFile

import pytest
from corpus_files import put
from huggingface_hub import SpaceCard
from stand_in_hub import ONLY_LOOPBACK, Repo, hub  # noqa: F401

from cofe.model_cards import wheel as cofe_wheel
from cofe.model_cards.space import write_space

ROOT = Path(__file__).resolve().parents[2]
# Runs app.py where the only cofe is the wheel's, and says at the end which one that was.
WITHOUT_COFE = """
import runpy, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "cofe" not in getattr(finder, "__module__", "")]
runpy.run_path("app.py", run_name="__main__")
print(*{module.__file__.partition("/cofe/")[0] for name, module in sys.modules.items() if name.startswith("cofe.")})
"""


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    folder = tmp_path_factory.mktemp("space")
    write_space(folder, "org/name")
    return folder


def test_the_files_name_the_model_and_all_that_cofe_needs_and_no_path(space):
    card = SpaceCard.load(space / "README.md").data
    assert (card.sdk, card.python_version, card.models) == ("gradio", "3.12", ["org/name"])
    assert card["suggested_hardware"] == "cpu-basic"
    assert (space / card.app_file).is_file()
    assert len(card["short_description"]) <= 60  # the Hub's limit

    needed = (space / "requirements.txt").read_text()
    assert "pydicom" in needed and "transformers" in needed
    assert not any(word in needed for word in ("cofe", "gradio", "pytest"))  # the Space brings its own Gradio
    for file in space.iterdir():
        assert not any(os.fsencode(path) in file.read_bytes() for path in (f"{ROOT}/", space, f"{sys.prefix}/lib"))


def test_pip_installs_the_wheel_and_that_cofe_writes_the_same_space(space, tmp_path):
    (wheel,) = space.glob("*.whl")
    folders = ("processing", "training", "evaluation", "model_cards", "inference", "api", "cli")
    sources = [path for name in folders for path in (ROOT / name).rglob("*.*") if path.suffix != ".pyc"]
    assert {f"cofe/{path.relative_to(ROOT).as_posix()}" for path in sources} < set(ZipFile(wheel).namelist())
    pip = ["-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
    subprocess.run([sys.executable, *pip, "--target", tmp_path / "site", wheel], check=True)
    (tmp_path / "site/cofe/notes.txt").write_text("not for publishing")

    code = "import pathlib, cofe.model_cards.space as m; assert '/site/' in m.__file__; "
    code += "m.write_space(pathlib.Path('again'), 'org/name')"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)

    for file in ("app.py", "README.md", "requirements.txt"):
        assert (tmp_path / "again" / file).read_bytes() == (space / file).read_bytes()
    assert set(ZipFile(tmp_path / "again" / wheel.name).namelist()) == set(ZipFile(wheel).namelist())


def test_app_py_serves_a_private_model_from_the_wheel_alone(space, phantom_run, hub, tmp_path):  # noqa: F811
    pytest.importorskip("gradio")
    files = {file.name: file.read_bytes() for file in (phantom_run / "model").iterdir()}
    hub.repos["model", "org/name"] = Repo(private=True, files=files)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (tmp_path / "temp").mkdir()
    settings = {"GRADIO_SERVER_PORT": str(port), "TMPDIR": str(tmp_path / "temp")}
    environment = os.environ | hub.environment(tmp_path / "cache") | settings

    command = [sys.executable, "-c", ONLY_LOOPBACK + WITHOUT_COFE]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=space, env=environment, text=True, **pipes) as server:
        try:
            log = []
            for line in server.stderr:
                log.append(line)
                if "The app is at" in line:
                    break
            assert f"http://127.0.0.1:{port}/" in log[-1], "".join(log)
            with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/config", timeout=60) as response:
                assert "Chest X-ray reports by the model “org/name”" in response.read().decode()
            server.send_signal(signal.SIGTERM)
            output, _ = server.communicate(timeout=60)
        finally:
            server.kill()

    (home,) = output.splitlines()[-1].split()
    assert Path(home).parent == tmp_path / "temp"
    assert not list((tmp_path / "temp").glob("cofe-*"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_wheel_leaves_out_what_a_clones_owner_has_added(tmp_path, monkeypatch, caplog):
    for name in ("modeling_cofe/__init__.py", "training/recipes/demo.yaml", "training/recipes/ward.yaml"):
        put(tmp_path / name, "")
    shutil.copy(ROOT / "setup.cfg", tmp_path)
    for command in (["init", "-q"], ["add", "modeling_cofe", "training/recipes/demo.yaml"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    monkeypatch.setattr(cofe_wheel, "_PACKAGE", tmp_path / "modeling_cofe")
    packed = {name for name in ZipFile(cofe_wheel.write_wheel(tmp_path)).namelist() if name.startswith("cofe/")}
    assert packed == {"cofe/__init__.py", "cofe/training/recipes/demo.yaml"}
    assert "ward.yaml" in caplog.text
