import os
import socket
from contextlib import nullcontext
from pathlib import Path

import new_python
import plots
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# The models are tiny, so two processes with a thread each beat one with many.
os.environ.setdefault("OMP_NUM_THREADS", "1")
new_python.collect_garbage_rarely()
TRAINING = Path(__file__).with_name("training")


def pytest_make_parametrize_id(val, argname):
    """Bytes can hold the time, as gzip's do, and the workers must all find the same test names."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share the trained run, or else a file, share a worker, so that each fixture is made once.

    Those that train go first, and the short ones fill what time is left.
    """
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("phantom_run" if "phantom_run" in item.fixturenames else item.path.stem)
        )
    items.sort(key=lambda item: ("phantom_run" not in item.fixturenames, not _trains(item)))
    new_python.collect_garbage_rarely()


def _trains(item):
    return item.path.parent in (TRAINING, TRAINING.parent)


@pytest.fixture(autouse=True)
def blank_plots(request):
    """For the tests that train. The runs that they share have real plots, and so has a test that is marked `plots`."""
    is_blank = _trains(request.node) and not request.node.get_closest_marker("plots")
    with plots.left_blank() if is_blank else nullcontext():
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `iu-xray/`, `labels/`, `openi/` and `radiographs/`."""
    folder = os.environ.get("COFE_TEST_DATA")
    if not folder:
        pytest.skip("set COFE_TEST_DATA to run the tests on real data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def phantom_run(tmp_path_factory):
    """A short demo, just long enough to learn. Tests must not change it."""
    import cofe

    run = tmp_path_factory.mktemp("phantom") / "run"
    cofe.demo(run, phantoms=640, decoder_epochs=5, epochs=2, batch_size=8, max_searches=96, meteor=False)
    return run


@pytest.fixture(scope="session")
def phantom_data(tmp_path_factory):
    """Prepared phantoms with no model: 64 in the test split, and a few in the others."""
    import cofe
    from cofe.processing.corpora.phantoms import write_phantoms

    folder = tmp_path_factory.mktemp("phantom_data")
    write_phantoms(folder, 80)
    rows = (folder / "studies.csv").read_text().splitlines()
    splits = ["split"] + ["train"] * 10 + ["validation"] * 6 + ["test"] * 64
    lines = (f"{row.rpartition(',')[0]},{split}\n" for row, split in zip(rows, splits, strict=True))
    (folder / "studies.csv").write_text("".join(lines))
    cofe.prepare(folder, folder / "data")
    return folder / "data"


@pytest.fixture
def unfinished(tmp_path, monkeypatch):
    """The folder in which the reports of an unfinished run wait."""
    (folder := tmp_path / "unfinished").mkdir()
    monkeypatch.setattr("cofe.inference.resuming.cache_folder", lambda purpose: folder)
    return folder


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def in_two_processes(free_port):
    """Runs a script or a module on two CPU ranks, with the variables that a launcher gives them."""

    def launch(*words):
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port), "CUDA_VISIBLE_DEVICES": ""}
        shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
        ranks = [os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]
        for finished in new_python.run_together(words, ranks):
            assert finished.returncode == 0, finished.stderr[-3000:]

    return launch
