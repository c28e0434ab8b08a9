"""The manual's snippets run, its commands and settings exist, and its links lead somewhere."""

import argparse
import json
import re
import shutil
from importlib import import_module

import manual
import new_python
import numpy as np
import openpyxl
import pytest
import reference
from corpus_files import put, put_table
from radiograph_files import deepen, dicom, picture
from small_models import QUICK_RUN, QUICK_VANILLA, phantoms

from cofe.cli.main import COMMANDS, main
from cofe.processing.corpora.phantoms import write_phantoms
from cofe.training.ablations.plans import load_plan
from cofe.training.recipes.files import load_recipe

each_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


def flags_of(command):
    parser = argparse.ArgumentParser()
    import_module(f"cofe.cli.{command}").add_arguments(parser)
    return set(parser._option_string_actions)


def unknown_flags(words):
    named = set(re.findall(r"--[a-z][\w-]*", " ".join(words))) - {"--setting"}
    return named - flags_of(words[0])


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_commands_and_flags_exist(page):
    inline = [span.split() for span in re.findall(r"`cofe ([a-z][^`]*)`", page.read_text())]
    for words in manual.commands(page.read_text()) + inline:
        assert words[0] in COMMANDS
        assert not unknown_flags(words), words


def test_a_wrong_flag_is_caught():
    (words,) = manual.commands("```bash\n.venv/bin/cofe demo --epochs 1 [--epocs 2]  # --note\n```")
    assert unknown_flags(words) == {"--epocs"}


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r'(?:\]\(|src=")([^)"\s]+)', page.read_text()):
        if not target.startswith("https://"):
            name, _, anchor = target.partition("#")
            file = page.parent / name if name else page
            assert file.exists(), target
            assert not anchor or anchor in anchors(file), target


@each_page
def test_named_source_files_exist(page):
    folders = "modeling_cofe|processing|training|evaluation|model_cards|inference|api|tests|benchmarks|examples|\\.ci"
    for name in re.findall(rf"(?<![\w/])(?:{folders})/[\w/.-]*\w", page.read_text()):
        assert (manual.ROOT / name).exists(), name


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.text(), "remake it with `python tests/support/reference.py`"


def test_the_example_recipe_and_plan_load(tmp_path):
    for page in ("training", "ablations"):
        (block,) = manual.blocks((manual.ROOT / f"docs/{page}.md").read_text(), "yaml")
        (tmp_path / page).write_text(block)
    assert load_recipe(tmp_path / "training").evaluation_split == "validation"
    assert [row.against for row in load_plan(tmp_path / "ablations", {})] == [None, "CoFE", "no L_CF"]


def put_sheet(path, rows):
    book = openpyxl.Workbook()
    for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(row)
    book.save(path)


@pytest.fixture
def readers_folder(phantom_run, tmp_path, monkeypatch):
    """The files that the manual names."""
    monkeypatch.chdir(tmp_path)
    rows = []
    for number, phantom in enumerate(phantoms(30), 1):
        put(tmp_path / f"dicoms/IM{number:04}", dicom(deepen(np.asarray(phantom.pixels), 12), 12))
        report = f"FINDINGS: {phantom.report} IMPRESSION: As above."
        rows.append({"image": f"dicoms/IM{number:04}", "patient_id": number, "report": report})
    put_sheet("studies.xlsx", rows)
    put_sheet("export.xlsx", [{"image": row["image"], "Befund": row["report"]} for row in rows])
    for name in ("reports.csv", "p.csv", "r.csv"):
        put_table(tmp_path / name, [["id", "report"], *([row["patient_id"], row["report"]] for row in rows)])
    for name in ("chest.dcm", "IM0001"):
        shutil.copyfile("dicoms/IM0001", name)
    for name in ("chest.png", "scan.png"):
        put(tmp_path / name, picture(phantom.pixels, "PNG"))
    (tmp_path / "runs").mkdir()
    for name in ("iu", "demo"):
        (tmp_path / "runs" / name).symlink_to(phantom_run)
    (tmp_path / "RUN").symlink_to("runs/mine")
    return tmp_path


def test_the_comparing_walkthrough_runs(tmp_path, monkeypatch, capsys):
    """On phantoms, and with tiny recipes, in place of what it downloads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    put(tmp_path / "cofe.yaml", json.dumps({"base": "demo", **QUICK_RUN}))
    put(tmp_path / "vanilla.yaml", json.dumps({"base": "vanilla-cpu", **QUICK_VANILLA}))
    write_phantoms(tmp_path / "phantoms", 60)
    ids = [{"id": f"phantom-{number:05}"} for number in range(60)]
    put(tmp_path / "annotation.json", json.dumps({"train": ids[:44], "validation": ids[44:52], "test": ids[52:]}))
    small = {"iu-xray": "phantoms", "iu-cpu": "cofe.yaml", "vanilla-cpu": "vanilla.yaml"}
    _, comparing, *_ = (manual.ROOT / "docs/walkthroughs.md").read_text().split("\n## ")
    for words in manual.commands(comparing):
        if "runs/beams" in words and words[0] == "train":
            shutil.copytree("runs/iu", "runs/beams")
        assert main([small.get(word, word) for word in words]) == 0, capsys.readouterr().err[-500:]
    assert json.loads((tmp_path / "runs/beams/metrics.json").read_text())["split"] == "validation"


def test_the_adapting_walkthrough_and_every_snippet_run(readers_folder, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")  # without Java, METEOR is skipped
    _, _, adapting, _ = (manual.ROOT / "docs/walkthroughs.md").read_text().split("\n## ")
    for words in manual.commands(adapting):
        capsys.readouterr()
        assert main(words) == 0, words
    assert len(capsys.readouterr().out.split("dicoms/IM")) == 31
    assert json.loads((readers_folder / "runs/mine/metrics.json").read_text())["n"] == 6

    finished = new_python.run(manual.__file__, env=new_python.offline(readers_folder / "cache"))
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert finished.stderr.count("ran a snippet") == sum(page.read_text().count("```python") for page in manual.PAGES)
