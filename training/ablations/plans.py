"""An ablation's plan: a recipe, seeds, and rows that each change some settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from cofe.processing.errors import InputError
from cofe.training.recipes.checks import switched_off
from cofe.training.recipes.files import is_for_a_gpu, load_recipe, read_settings, shipped_recipes, validated
from cofe.training.recipes.recipe import Recipe
from cofe.training.recipes.settings import ReadingSettings, Settings

SHIPPED = Path(__file__).parent
# Rows are compared study by study, as one labeler reads them.
_COMMON: tuple[str, ...] = ("data", "labeler", "phantoms", "phantom_pair", "phantom_coupling", "evaluation_split")
_COMMON += ("phantom_faintest", *ReadingSettings.model_fields)


class _RowEntry(Settings):
    name: Annotated[str, Field(pattern=r"[A-Za-z0-9]", max_length=80)]
    against: str | None = None
    settings: dict[str, Any] = Field({})


class _PlanFile(Settings):
    recipe: str
    settings: dict[str, Any] = Field({})
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = Field([0, 1, 2])
    rows: Annotated[list[_RowEntry], Field(min_length=1)]


@dataclass(frozen=True)
class Row:
    name: str
    against: str | None  # the row that it is compared with
    changes: dict[str, Any]
    recipes: dict[int, Recipe]  # by seed
    is_for_a_gpu: bool = False

    def folder(self, seed: int) -> str:
        return f"{'-'.join(re.findall('[a-z0-9]+', self.name.lower()))}-seed{seed}"


def shipped_plans() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_plan(plan: str | Path, settings: Mapping[str, Any]) -> list[Row]:
    """Every row's recipe is checked now, and not hours in. `settings` go over the plan's, and under a row's."""
    path = SHIPPED / f"{plan}.yaml" if plan in shipped_plans() else Path(plan)
    if not path.is_file():
        raise InputError(f"unknown plan {str(plan)!r}; name a YAML file or one of {', '.join(shipped_plans())}")
    written = validated(_PlanFile, read_settings(path), lambda name: f"{path}: ")
    recipe = written.recipe if written.recipe in shipped_recipes() else path.parent / written.recipe
    if "seed" in written.settings:
        raise InputError(f"{path}: sets seed; list the seeds under `seeds` instead")
    seeds = [settings["seed"]] if "seed" in settings else written.seeds
    rows: list[Row] = []
    for entry in written.rows:
        if fixed := [name for name in (*_COMMON, "seed") if name in entry.settings]:
            raise InputError(f"{path}: row {entry.name!r} sets {fixed[0]}, which all rows must share; move it up")
        if entry.against is not None and entry.against not in [row.name for row in rows]:
            raise InputError(f"{path}: row {entry.name!r} is against {entry.against!r}; name an earlier row")
        chosen = written.settings | dict(settings) | entry.settings
        try:
            recipes = {seed: load_recipe(recipe, chosen | {"seed": seed}) for seed in seeds}
        except InputError as error:
            raise InputError(f"{path}: row {entry.name!r}: {error}") from None
        against = entry.against or (rows[0].name if rows else None)
        row = Row(entry.name, against, entry.settings, recipes, is_for_a_gpu(recipe))
        if row.folder(0) in [other.folder(0) for other in rows]:
            raise InputError(f"{path}: two rows have names like {entry.name!r}; rename one")
        for other in rows:
            if other.name == row.against and _effective(other.recipes[seeds[0]]) == _effective(recipes[seeds[0]]):
                raise InputError(
                    f"{path}: row {row.name!r} would train the same model as {other.name!r}, and seem to show that "
                    "its settings do not matter; change one that the run reads"
                )
        rows.append(row)
    firsts = [row.recipes[seeds[0]] for row in rows]
    if len({each.use_lateral or each.use_indication for each in firsts if each.data is None and each.phantoms}) > 1:
        raise InputError(
            f"{path}: only some rows use a lateral or an indication, and those would draw other phantoms; add --data"
        )
    return rows


def _effective(recipe: Recipe) -> dict[str, Any]:
    return recipe.model_dump(exclude=set(switched_off(recipe)))
