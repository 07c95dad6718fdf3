"""Print the reference of all settings. Types, defaults and ranges come from the settings' dataclasses.

python tools/configuration_reference.py > docs/configuration.md
"""

import dataclasses
import json
import sys
import tomllib
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kaldiwrap.recipe.runner.recipe_file import _RecipeFile
from kaldiwrap.recipe.settings import Inputs, Settings

DESCRIPTIONS_PATH = Path(__file__).with_suffix(".toml")
INTRODUCTION = """# Configuration

`kaldiwrap train --config FILE` takes these settings as TOML, and so do a [recipe's](#recipes) systems. They override
the [preset](training.md#presets), which overrides the defaults below. Paths are relative to the file. A list of one
item may be written as the item. A misspelt or ill-typed key is an error, before any work starts.

`python tools/configuration_reference.py` generates this page."""
TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string", Path: "path"}
ROOT_CLASSES = {"settings": Settings, "recipe": _RecipeFile, "inputs": Inputs}


def unwrap_optional(annotation: Any) -> Any:
    return typing.get_args(annotation)[0] if typing.get_origin(annotation) is typing.Union else annotation


def find_table_class(dotted_name: str) -> Any:
    """Return the dataclass of a table such as `settings.steps.quality`."""
    root_name, *keys = dotted_name.split(".")
    table_class = ROOT_CLASSES[root_name]
    for key in keys:
        table_class = unwrap_optional(table_class.__dataclass_fields__[key].type)
        if typing.get_origin(table_class) is dict:
            table_class = typing.get_args(table_class)[1]
    return table_class


def format_type(annotation: Any) -> str:
    annotation = unwrap_optional(annotation)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return ", ".join(f'`"{value}"`' for value in arguments)
    if origin is tuple:
        item_type = format_type(arguments[0])
        return f"list of {item_type}" + "s" * item_type.isalpha()
    return TYPE_NAMES.get(annotation, "table")


def format_row(field: dataclasses.Field[Any], description: str) -> str:
    value_type = format_type(field.type)
    if limits := field.metadata.get("limits"):
        value_type += ", {:,.9g} to {:,.9g}".format(*limits)
    has_default = isinstance(field.default, int | float | str | tuple) and field.default != ()
    default = f"`{json.dumps(field.default)}`" if has_default else ""
    return f"| `{field.name}` | {value_type} | {default} | {description} |"


def generate_page() -> Iterator[str]:
    yield INTRODUCTION
    for dotted_name, section in tomllib.loads(DESCRIPTIONS_PATH.read_text(encoding="utf-8")).items():
        fields, descriptions = dataclasses.fields(find_table_class(dotted_name)), section["keys"]
        if mismatched_keys := {field.name for field in fields} ^ descriptions.keys():
            sys.exit(f"{DESCRIPTIONS_PATH}: {dotted_name} and its dataclass differ in {sorted(mismatched_keys)}")
        yield section["heading"].strip()
        rows = (format_row(field, descriptions[field.name]) for field in fields)
        yield "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows])


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    print(*generate_page(), sep="\n\n")
