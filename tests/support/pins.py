"""Lists what a release promises to keep, a fact a line, to compare with the files in pinned/."""

import argparse
import inspect
import json
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

import pyarrow.parquet as pq
import yaml
from safetensors import safe_open

import cofe
from cofe.cli.main import COMMANDS
from cofe.evaluation.scorer import Scorer
from cofe.explanation import Explanation
from cofe.processing.corpora.storage import Corpus
from cofe.processing.radiographs import Radiograph
from cofe.processing.reports.interface import Labeler
from cofe.processing.reports.rule_labeler import RuleLabeler
from cofe.processing.study import Study
from cofe.regions import Region
from cofe.training.counterfactuals.pcss import Intervention
from cofe.training.recipes.recipe import Recipe

# The others are how CoFETrainer, its collator and ReportModel talk to `forward`.
_PRIVATE = {"self", "step", "counterfactual_rows", "kept_patches", "slots"}
_RETURNED = {
    Corpus: ["name", "splits", "terms"],
    Explanation: list(inspect.get_annotations(Explanation)),
    Intervention: ["positions", "report"],
    Labeler: ["label", "name"],
    RuleLabeler: ["explain"],
    Radiograph: ["pixels", "warnings"],
    Study: ["id", "images", "indication", "patient", "report"],
    Region: list(inspect.get_annotations(Region)),
}
# Their keys are data, or belong to a library.
_OPAQUE = {
    *("vision_config", "text_config", "text_encoder_config"),
    *("scratch_decoder", "scratch_image_encoder", "scratch_text_encoder"),
    *(
        "left_out",
        "outcomes",
        "clinical",
        "baselines",
        "intervals",
        "classes",
        "by_label",
        "not_beaten",
        "findings",
        "points",
    ),
    "per_finding",
    "image_blind",
    *("by_kind", "by_size", "held_out", "when_named"),
}


def assert_pinned(name, lines):
    pinned = set((Path(__file__).parents[1] / "pinned" / name).read_text().splitlines())
    # A call that gave an argument still works once that has a default.
    gone = sorted(pinned - set(lines) - {f"{line.partition('=')[0]})" for line in lines if line.endswith(")")})
    # A flag may gain choices after those that it had.
    gone = [line for line in gone if not any(each.startswith(line.replace("}", ",")) for each in lines if "{" in line)]
    new = sorted(set(lines) - pinned)
    assert not gone, f"a release promised these: {gone}"
    assert not new, f"add these to tests/pinned/{name}, if they are meant to stay: {new}"


def surface():
    for name in cofe.__all__:
        value = getattr(cofe, name)
        if isinstance(value, tuple):
            yield f"{name} = {value}"
        elif inspect.isclass(value):
            yield f"class {name}"
            for member, function in vars(value).items():
                if inspect.isfunction(function) and member in _public_methods(value):
                    yield from _parameters(f"{name}.{member}", function)
        else:
            yield from _parameters(name, value)
    for name in inspect.get_annotations(cofe.CoFEConfig).keys() - {"sub_configs"}:
        assert getattr(cofe.CoFEConfig(**{name: "token_mean" if "reduction" in name else 0}), name) in (0, "token_mean")
        yield f"CoFEConfig.__init__({name}={getattr(cofe.CoFEConfig, name)!r})"
    for setting, field in Recipe.model_fields.items():
        yield f"setting {setting} = {field.default!r}"
        yield from (f"setting {setting} takes {choice}" for choice in _choices(field.annotation))
    yield from (line for line in _parameters("scoring options", Scorer) if "references)" not in line)
    for kind, members in _RETURNED.items():
        known = {*dir(kind), *inspect.get_annotations(kind)}
        yield from (f"returned {kind.__name__}.{member}" for member in members if member in known)
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"cofe.cli.{command}").add_arguments(parser)
        takes_settings = {action.dest for action in parser._actions} >= Recipe.model_fields.keys()
        yield f"cofe {command}" + " --SETTING" * takes_settings
        for action in parser._actions:
            if not (takes_settings and action.dest in Recipe.model_fields):
                choices = f" {{{','.join(action.choices)}}}" if action.choices else ""
                yield f"cofe {command} {' '.join(action.option_strings) or action.metavar}{choices}"


def _choices(annotation):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _public_methods(kind):
    own = {
        "CoFEForConditionalGeneration": {"forward", "predict_findings", "explain", "observe"},
        "CoFEProcessor": {"post_process_image_text_to_text"},
        "CoFEImageProcessor": {"preprocess"},
        "PCSS": {"draw"},
    }
    return {"__init__", "__call__", *own.get(kind.__name__, ())}


def _parameters(name, function):
    """A line for each, so that a new keyword changes none."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in _PRIVATE]
    for place, parameter in enumerate(parameters):
        position = f"{place}: " if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({position}{parameter.replace(annotation=parameter.empty)})"


def keys(label, path):
    record = (yaml.safe_load if path.suffix == ".yaml" else json.loads)(path.read_text())
    return [f"{label} {path.name}: {key}" for key in _paths(record)]


def printed_keys(command, output):
    return [f"{command}: {key}" for key in _paths(json.loads(output.splitlines()[0]))]


def _paths(record):
    for key, value in record.items():
        if isinstance(value, dict) and value and key not in _OPAQUE:
            yield from (f"{key}.{inner}" for inner in _paths(value))
        else:
            yield f"{key} = {value}" if key == "format_version" else key


def tensors(label, path):
    with safe_open(path, "pt") as file:
        return [f"{label} {path.name}: {name}" for name in file.keys()]  # noqa: SIM118


def columns(label, path):
    return [f"{label}: column {name}" for name in pq.read_schema(path).names]
