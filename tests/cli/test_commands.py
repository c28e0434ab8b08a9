"""The command line."""

import json
import shutil
import subprocess
import sys

import pytest

from cofe.cli.main import main


def json_lines(capsys, *words):
    status = main([str(word) for word in words])
    return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_help_loads_no_heavy_library():
    code = """import contextlib, sys
from cofe.cli.main import COMMANDS, main
for words in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
print(sorted({"torch", "transformers", "datasets"} & set(sys.modules)))"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--discriminator-epochs" in output
    assert output.endswith("[]\n")


def test_one_bad_file_gets_its_own_line_and_the_rest_their_reports(phantom_run, tmp_path, capsys):
    shutil.copyfile(phantom_run / "phantoms/images/phantom-00000.png", tmp_path / "a.png")
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:200])
    shutil.copyfile(tmp_path / "a.png", tmp_path / "c.png")

    status, lines = json_lines(capsys, "generate", phantom_run, tmp_path, tmp_path / "gone.png", "--json")

    good = {"path", "report", "findings", "diagnosed", "observations", "points", "untrained_findings", "warnings"}
    good |= {"needs_review", "review_reasons"}
    bad = {"path", "error"}
    assert (status, [set(line) for line in lines]) == (1, [good, bad, good, bad])
    assert len(lines[0]["findings"]) == 14
    assert "b.png" in lines[1]["error"]


def test_an_unknown_finding_gets_the_models_own(phantom_run, capsys):
    image = phantom_run / "phantoms/images/phantom-00000.png"
    assert main(["explain", str(phantom_run), str(image), "--finding", "efusion"]) == 1
    line = capsys.readouterr().err.splitlines()[-1]  # after the bar that loading a model shows
    assert line == "cofe: error: unknown finding 'efusion'; did you mean 'Pleural Effusion'?"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train iu-cpuu --data empty --out run", "did you mean 'iu-cpu'?"),
        ("train iu-cpu --out run", "add --data"),
        ("train iu-cpu --data gone --out run", "gone: no such file or folder"),
        ("train iu-cpu --data empty --extra-data gone --out run", "gone: no such file or folder"),
        ("train demo --data empty --out run", "empty"),
        ("demo --out run --epohcs 3", "did you mean --epochs?"),
        ("demo --out run --epochs three", "epochs is 'three'"),
        ("generate gone x.png", "gone: no such folder"),
        ("generate empty x.png", "holds no model"),
        ("mine empty --data empty --out run --bank-size 0", "bank_size is 0"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()

    assert main(words.split()) == 1

    (line,) = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("Running on ")]
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["empty"]
