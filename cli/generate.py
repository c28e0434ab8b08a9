"""`cofe generate`: reports for image files and folders."""

import argparse
import json
import sys

from cofe.cli import ANY_MODEL, OUTSIDE_MODEL_OPTIONS, add_outside_model_arguments, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=ANY_MODEL)
    parser.add_argument("paths", metavar="PATH", nargs="+", help="radiographs, or folders of them")
    parser.add_argument("--lateral", metavar="FILE", help="the lateral view of the one study that PATH names")
    parser.add_argument("--indication", metavar="TEXT", help="why that study was asked for")
    parser.add_argument("--num-beams", type=positive, metavar="N", help="default: the model's own setting")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image")
    add_outside_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from cofe.api.generate import generate_reports

    given = {name: getattr(arguments, name) for name in ("num_beams", "lateral", "indication", *OUTSIDE_MODEL_OPTIONS)}
    options = {name: value for name, value in given.items() if value is not None}
    failed, untrained = False, []
    for result in generate_reports(arguments.model, arguments.paths, **options):
        failed |= "error" in result
        if arguments.json:
            tqdm.write(json.dumps(result))
        elif "error" in result:
            tqdm.write(_printable(f"cofe: error: {result['error']}"), file=sys.stderr)
        else:
            tqdm.write(_printable(f"{result['path']}: {result['report']}"))
            untrained = result.get("untrained_findings", [])
            for warning in result["warnings"]:
                tqdm.write(_printable(f"  warning: {warning}"))
            for reason in result["review_reasons"]:
                tqdm.write(_printable(f"  needs review: {reason}"))
    if untrained:
        tqdm.write(
            _printable(f"Unknown to this model, which saw no case of them: {', '.join(untrained)}"), file=sys.stderr
        )
    return int(failed)


def _printable(line: str) -> str:
    """A file's name may hold line breaks, terminal escapes or bytes that are not text."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
