"""Parses the command line, and turns bad input into a one-line error."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from cofe import __version__
from cofe.cli import is_main_process
from cofe.processing.errors import InputError

# Each is a module beside this one, with `add_arguments(parser)` and `run(arguments) -> exit status`.
COMMANDS = {
    "demo": "run the whole pipeline on phantoms, offline",
    "prepare": "read a corpus, label it and split it",
    "train": "run every stage of a recipe",
    "generate": "write reports for images",
    "explain": "show the regions of an image that a finding depends on",
    "mine": "write counterfactual splits",
    "label": "label reports with the 14 CheXpert classes",
    "evaluate": "score a model, or anyone's predictions",
    "audit": "show the co-occurrence and sentence-order bias of a corpus or a model",
    "probe": "test whether a model's reports follow the image",
    "ablate": "train variants of a recipe with several seeds, and compare them",
    "app": "serve the web demo on this machine",
    "serve": "answer requests for reports over HTTP",
    "push": "publish a run to the Hub",
}


class _StoreOnce(argparse.Action):
    """Left to itself, argparse keeps the last value of a repeated flag and drops the others."""

    is_given = False

    def __call__(self, parser: object, arguments: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        if self.is_given and values != (earlier := getattr(arguments, self.dest)):
            if self.nargs not in ("+", "*"):
                raise InputError(f"{flag} takes one value, and was given {earlier} and {values}; give it once")
            values = [*earlier, *(value for value in values if value not in earlier)]
        self.is_given = True
        setattr(arguments, self.dest, values)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="cofe", description="Chest X-ray report generators. Research software, not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"cofe {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            command = import_module(f"cofe.cli.{name}")
            for default_action in (None, "store"):
                subparser.register("action", default_action, _StoreOnce)
            command.add_arguments(subparser)

    _log_to_stderr()
    try:
        arguments, unknown = parser.parse_known_args(words)
        if unknown:
            raise InputError(_unknown_argument(unknown, arguments.command, commands.choices[arguments.command]))
        if arguments.command in ("evaluate", "train", "demo") and not arguments.json:  # their tables show these
            logging.getLogger("cofe").handlers[0].addFilter(lambda record: record.name != "cofe.kept_warnings")
        return command.run(arguments)
    except (InputError, OSError) as error:
        print(f"cofe: error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("cofe: interrupted", file=sys.stderr)
        return 130


def _unknown_argument(unknown: list[str], command: str, parser: argparse.ArgumentParser) -> str:
    word = next((word.partition("=")[0] for word in unknown if word.startswith("-")), unknown[0])
    matches = get_close_matches(word, re.findall(r"--[\w-]+", parser.format_help()), n=1)
    hint = f"did you mean {matches[0]}? " if matches else ""
    return f"unknown argument {word}; {hint}`cofe {command} --help` lists them all"


def _log_to_stderr() -> None:
    # These bars mark work that takes no time, and would bury the ones that matter.
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    logger = logging.getLogger("cofe")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO if is_main_process() else logging.ERROR)
