"""`cofe serve`, over a real socket on loopback."""

import base64
import io
import signal
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

import numpy as np
import pytest
from browser import opened
from corpus_files import put
from radiograph_files import deepen, dicom, limb, picture
from small_models import build, phantoms
from stand_in_hub import Repo, hub  # noqa: F401

import cofe
from cofe.cli.main import main
from cofe.inference.batching import Batcher, Upload
from cofe.inference.handler import EndpointHandler
from cofe.inference.loading import open_cofe
from cofe.inference.outside import open_function
from cofe.inference.report_model import Prediction, ReportModel

# ruff: noqa: F811

pytest.importorskip("fastapi_offline")
httpx, uvicorn = pytest.importorskip("httpx"), pytest.importorskip("uvicorn")

PIXELS = [phantom.pixels for phantom in phantoms(2)]
PNG, DICOM = picture(PIXELS[0], "PNG"), dicom(deepen(255 - PIXELS[1], 12), 12)


class Echo(ReportModel):
    """Reports an image's first grey level. It fails on 13, and waits while `may_go` is clear."""

    batch_size = 4

    def __init__(self):
        self.batches, self.may_go = [], threading.Event()
        self.may_go.set()

    def generate(self, studies, **_):
        levels = [round(255 * study.frontal().pixels[0, 0]) for study in studies]
        self.batches.append(levels)
        assert self.may_go.wait(60) and 13 not in levels, "a detail for the log alone"
        return [Prediction(f"Level {level}") for level in levels]


def marked(level):
    return picture(np.array([[level, 0], [255, 0]], np.uint8), "PNG")


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


@contextmanager
def running(model, token=None, max_megabytes=100, max_queue=64):
    from cofe.inference.server import build_app

    batcher = Batcher(model)
    app = build_app(batcher, token, max_megabytes, max_queue)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener, batcher.thread:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def send(client, *contents, **options):
    files = [("files", (f"view{number}", content)) for number, content in enumerate(contents)]
    return client.post("/v1/reports", files=files, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model, processor, _ = build(max_report_tokens=6, prompt="plain")
    for parameter in [*model.language_model.parameters(), model.visual_projection.weight]:
        parameter.data.normal_(std=0.5)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with running(open_cofe(folder)) as client:
        yield client


def test_the_command_gives_what_generate_does_on_loopback_until_interrupted(folder, free_port, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COFE_SERVE_TOKEN", "open-sesame")
    files, listeners = {"chest.png": PNG, "IM0001": DICOM}, []
    for name, content in files.items():
        put(tmp_path / name, content)
    expected = [next(cofe.generate_reports(folder, name)) | {"paths": [name]} for name in files]
    assert expected[0]["report"] != expected[1]["report"]
    run = uvicorn.Server.run
    monkeypatch.setattr(
        uvicorn.Server, "run", lambda *given: listeners.append(given[1][0].getsockname()) or run(*given)
    )

    def use():
        until(lambda: listeners)
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{free_port}", trust_env=False, timeout=60) as client:
                assert client.get("/health").json() == {"status": "ok"}
                assert send(client, PNG).status_code == 401
                client.headers["Authorization"] = "Bearer open-sesame"
                return [client.post("/v1/reports", files={"files": file}).json() for file in files.items()]
        finally:
            signal.raise_signal(signal.SIGINT)

    with ThreadPoolExecutor() as pool:
        answers = pool.submit(use)
        assert main(["serve", str(folder), "--port", str(free_port)]) == 0
    assert answers.result() == expected and listeners == [("127.0.0.1", free_port)]


@pytest.mark.parametrize(
    ("flags", "token", "cause"),
    [
        (["--port", "70000"], "a", "is not a port"),
        (["--port", "TAKEN"], "a", "cannot listen"),
        (["--host", ""], "a", "host is empty"),
        (["--max-queue", "0"], "a", "1 or more"),
        ([], "", "token is empty"),
        (["--port", "0"], "a", "no such folder"),
    ],
)
def test_a_bad_start_is_one_line(flags, token, cause, capsys, monkeypatch):
    monkeypatch.setenv("COFE_SERVE_TOKEN", token)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "absent", *(flag.replace("TAKEN", str(taken.getsockname()[1])) for flag in flags)]) == 1
    assert cause in capsys.readouterr().err


def test_a_missing_extra_names_its_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi_offline", None)
    with pytest.raises(cofe.InputError, match=r"pip install '\.\[serve\]'"):
        cofe.serve("absent")


def test_the_frontal_view_of_a_study_is_read_wherever_it_comes(client):
    alone, lateral = send(client, PNG).json(), dicom(PIXELS[1], 8, ViewPosition="LL")
    for files in ([PNG, lateral], [lateral, PNG], [picture(limb(), "PNG"), picture(PIXELS[1].T.copy(), "PNG"), PNG]):
        answer, name = send(client, *files).json(), f"view{files.index(PNG)}"
        assert (answer["path"], answer["findings"], len(answer["paths"])) == (name, alone["findings"], len(files))
        assert name in answer["warnings"][-1]
    warnings = send(client, lateral, PNG, data={"indication": "Cough."}).json()["warnings"]
    assert sum("ignored it" in warning for warning in warnings) == 2
    assert send(client, PNG, DICOM[:2000]).json()["error"].startswith("view1: ")


def test_the_root_answers_as_the_handler_does(client, folder):
    payload = {"inputs": [base64.b64encode(each).decode() for each in (PNG, DICOM)], "parameters": {"num_beams": 2}}
    handler = EndpointHandler(str(folder))
    assert client.post("/", json=payload).json() == handler(payload)
    assert client.post("/", content=DICOM).json() == handler({"inputs": DICOM})
    assert "num_beams" in client.post("/", json=payload | {"parameters": {"num_beams": 99}}).json()["error"]
    assert "JSON is damaged" in client.post("/", content=b'{"inputs": ').json()["error"]


def test_no_path_or_url_that_a_request_names_is_opened(client, hub, tmp_path):
    hub.repos["model", "org/name"] = Repo(private=False, files={"chest.png": PNG})
    for name in (f"{hub.address}/org/name/resolve/main/chest.png", str(put(tmp_path / "chest.png", PNG))):
        answers = [
            client.post("/v1/reports", data={"files": name}),
            client.post("/v1/reports", json={"files": [name]}),
            client.post("/v1/reports", files={"files": (name, b"")}),
            send(client, name.encode()),
            client.post("/", json={"inputs": name}),
            client.post("/", content=name),
        ]
        assert [(answer.status_code, *answer.json()) for answer in answers] == [(422, "error")] * 6
    assert not hub.requests


def test_no_upload_is_kept(client, tmp_path, monkeypatch):
    spilled, create = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: spilled.append(create(**options)) or spilled[-1])
    large = dicom(deepen(np.kron(PIXELS[0], np.ones((6, 6), np.uint8)), 16), 16)
    assert [send(client, content).status_code for content in (large, large[:-10_000])] == [200, 422]
    until(lambda: all(file.closed for file in spilled))
    assert len(spilled) == 2 and not list(tmp_path.iterdir())


def test_waiting_studies_share_batches_and_a_bad_one_costs_only_itself():
    model, contents = Echo(), [marked(1), b"junk", *map(marked, range(2, 8))]
    batcher = Batcher(model)
    with batcher.thread:
        batcher.thread.submit((busy := threading.Event()).wait, 60)
        answers = [batcher.submit([Upload("a", io.BytesIO(content))]) for content in contents]
        assert answers.pop().cancel()
        busy.set()
    assert model.batches == [[1, 2, 3, 4], [5, 6]]
    assert isinstance(answers.pop(1).exception(), cofe.InputError)
    assert [answer.result()["report"] for answer in answers] == [f"Level {level}" for level in range(1, 7)]


def test_under_many_clients_no_answer_is_lost_or_crossed():
    levels = range(20, 140)
    with running(Echo()) as client, ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda level: send(client, marked(level) if level % 10 else b"junk"), levels)
        got = [answer.json().get("report", answer.status_code) for answer in answers]
    assert got == [f"Level {level}" if level % 10 else 422 for level in levels]


def test_a_function_that_fails_is_not_the_senders_fault():
    with running(open_function(lambda studies: {}["a detail for the log alone"])) as client:
        answer = send(client, marked(1))
    assert answer.status_code == 500 and "log alone" not in answer.text


def test_each_refusal_says_why_and_the_server_goes_on(monkeypatch):
    monkeypatch.setattr("cofe.inference.admission._SILENCE_SECONDS", 2)
    model, form = Echo(), {"Content-Type": "multipart/form-data; boundary=b"}
    start = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n'
    with running(model, token="secret", max_megabytes=1, max_queue=1) as client, ThreadPoolExecutor() as pool:
        refused = [send(client, PNG, headers={"Authorization": each}) for each in ("", "secret", "Bearer secre")]
        client.headers["Authorization"] = "Bearer secret"
        refused += [
            send(client, bytes(10**7), headers={"Connection": "close"}),
            client.post("/v1/reports", content=iter([start, bytes(10**6)]), headers=form),  # of no stated length
            client.post("/v1/reports", content=b"junk", headers=form),
            client.post("/v1/reports"),
            send(client, *[marked(1)] * 17),
            send(client, marked(13), headers={"Connection": "close"}),
        ]
        model.may_go.clear()
        waiting = pool.submit(send, client, marked(7))
        until(lambda: [7] in model.batches)
        refused.append(send(client, marked(8)))
        assert client.get("/health").is_success
        model.may_go.set()
        assert waiting.result().json()["report"] == "Level 7"

        silent = HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)
        silent.request("POST", "/v1/reports", start, {**form, "Authorization": "Bearer secret", "Content-Length": 999})
        assert silent.getresponse().status == 408
        silent.close()
        assert send(client, marked(9)).is_success
    assert [answer.status_code for answer in refused] == [401, 401, 401, 413, 413, 400, 422, 422, 500, 503]
    assert all(list(answer.json()) == ["error"] and "log alone" not in answer.text for answer in refused)


def test_the_openapi_page_sends_a_file_and_asks_no_other_host(client):
    with opened(str(client.base_url)) as (page, elsewhere):
        page.get_by_text("/v1/reports").click()
        page.get_by_role("button", name="Try it out").click()
        page.locator("input[type=file]").set_input_files({"name": "IM1", "mimeType": "image/png", "buffer": PNG})
        with page.expect_response("**/v1/reports") as sent:
            page.get_by_role("button", name="Execute").click()
        assert sent.value.json()["findings"] == send(client, PNG).json()["findings"]
    assert not elsewhere
