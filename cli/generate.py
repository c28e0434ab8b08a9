"""`cofe generate`: reports for image files, or for whole studies."""

import argparse
import json
import sys

from cofe.cli import ANY_MODEL, OUTSIDE_MODEL_OPTIONS, add_outside_model_arguments, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=ANY_MODEL)
    # With nargs="*", argparse would refuse a PATH that follows a flag.
    parser.add_argument("paths", metavar="PATH", nargs="+", help="radiographs, or folders of them").required = False
    parser.add_argument("--lateral", metavar="FILE", help="the lateral view of the one study that PATH names")
    parser.add_argument("--indication", metavar="TEXT", help="why that study was asked for")
    parser.add_argument("--num-beams", type=positive, metavar="N", help="default: the model's own setting")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image or study")
    parser.add_argument("--studies", metavar="TABLE_OR_FOLDER", help="in place of PATH: one report for each study")
    parser.add_argument("--out", metavar="FILE", help="write the studies' results to this new .csv or .jsonl file")
    add_outside_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from cofe.api.generate import generate_reports

    given = {name: getattr(arguments, name) for name in ("num_beams", "lateral", "indication", *OUTSIDE_MODEL_OPTIONS)}
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"studies": arguments.studies, "out": arguments.out}
    count, failed, flagged, untrained = 0, 0, 0, []
    for result in generate_reports(arguments.model, arguments.paths, **options):
        count, failed, flagged = count + 1, failed + ("error" in result), flagged + result.get("needs_review", 0)
        if arguments.json:
            tqdm.write(json.dumps(result))
        elif "error" in result:
            tqdm.write(_printable(f"cofe: error: {result['error']}"), file=sys.stderr)
        elif arguments.out is None:
            tqdm.write(_printable(f"{result.get('path') or result['id']}: {result['report']}"))
            untrained = result.get("untrained_findings", [])
            for warning in result["warnings"]:
                tqdm.write(_printable(f"  warning: {warning}"))
            for reason in result["review_reasons"]:
                tqdm.write(_printable(f"  needs review: {reason}"))
    if untrained:
        tqdm.write(
            _printable(f"Unknown to this model, which saw no case of them: {', '.join(untrained)}"), file=sys.stderr
        )
    if arguments.out is not None:
        summary = f"{arguments.out}: {count - failed} of {count} studies have a report, and {flagged} need review"
        tqdm.write(_printable(summary), file=sys.stderr)
    return int(failed > 0)


def _printable(line: str) -> str:
    """A file's name may hold line breaks, terminal escapes or bytes that are not text."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
