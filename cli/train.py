"""`cofe train`: run every stage of a recipe."""

import argparse
import json
import os
import textwrap
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from cofe.cli import is_main_process
from cofe.processing.errors import InputError
from cofe.training.recipes.files import settings_from_flags, shipped_recipes
from cofe.training.recipes.recipe import Recipe

# By the name of a setting's class. Any other is its own title.
_TITLES = {
    "Reading": "reading data that is not yet prepared",
    **dict.fromkeys(("Vision", "Pixel"), "images and their encoder"),
    **dict.fromkeys(("Discriminator", "Supervision"), "the discriminator, which learns the findings"),
    "Mining": "mining counterfactuals",
    **dict.fromkeys(("Model", "Host"), "the model and its losses"),
    **dict.fromkeys(("Training", "Selection", "Batching"), "training"),
    "Adaptation": "adapting a trained model",
    "FineTuning": "fine-tuning with P-CSS and Cube",
    **dict.fromkeys(("Generation", "Run"), "generating and scoring"),
    "Execution": "speed, memory and logs; these may change when a run is resumed",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help=f"a YAML file, or one of: {', '.join(shipped_recipes())}")
    parser.add_argument("--out", metavar="RUN", help="a new folder, or an earlier run to carry on")
    add_dry_run_argument(parser)
    add_run_arguments(parser)


def add_dry_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="check the data, models and disk, and estimate the time")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON instead of tables")
    parser.usage = parser.format_usage().removeprefix("usage: ").rstrip() + " [--SETTING VALUE ...]"
    parser.description = (
        f"{parser.description}. Each setting below replaces the recipe's. The default shown holds where the recipe "
        "says nothing, and a run's recipe.yaml has every value that it used. A value is YAML, such as null or [a, b]."
    )
    groups: dict[str, Any] = {}
    for name, field in Recipe.model_fields.items():
        title = _title(name)
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        default = field.default if isinstance(field.default, str) else json.dumps(field.default)
        groups[title].add_argument(
            f"--{name.replace('_', '-')}",
            default=argparse.SUPPRESS,
            metavar=_kind_of_value(field.annotation),
            help=f"{field.description} (default: {textwrap.shorten(default, 70)})".replace("%", "%%"),
            action="append" if name == "extra_data" else "store",
        )


def _title(setting: str) -> str:
    group = next(base for base in Recipe.__bases__ if setting in base.__annotations__).__name__.removesuffix("Settings")
    return _TITLES.get(group, group.lower())


def _kind_of_value(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "{" + ",".join(get_args(annotation)) + "}"
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _kind_of_value(get_args(annotation)[0])
    return {bool: "{true,false}", int: "N", float: "NUMBER", str: "TEXT"}.get(annotation, "VALUE")


def chosen_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return settings_from_flags({name: value for name, value in vars(arguments).items() if name in Recipe.model_fields})


def run(arguments: argparse.Namespace) -> int:
    from cofe.api.train import train
    from cofe.model_cards.estimate_table import format_estimate
    from cofe.model_cards.terminal import format_table

    if arguments.out is None and not arguments.dry_run:
        raise InputError("a run needs a folder; add --out RUN")
    out = arguments.out or f"new-run-{os.getpid()}"  # a dry run then checks this folder's disk
    result = train(arguments.recipe, out=out, dry_run=arguments.dry_run, **chosen_settings(arguments))
    if is_main_process():
        print((json.dumps if arguments.json else format_estimate if arguments.dry_run else format_table)(result))
    return 0
