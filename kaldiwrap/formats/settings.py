"""Settings: TOML and JSON tables validated against frozen dataclasses, with unknown keys rejected."""

import dataclasses
import os
import re
import reprlib
import tomllib
import typing
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kaldiwrap.errors import InputError
from kaldiwrap.formats.suggestions import find_closest_match, format_suggestion
from kaldiwrap.formats.text import read_text

_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    Path: "a path in quotes",
    list: "a list",
}
MAX_TOML_CHARACTERS = 1_000_000
MAX_KEY_PARTS = 50  # tomllib's time and memory are quadratic in the number of parts.
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{MAX_KEY_PARTS}}}")

# Hints for common TOML syntax errors, by a pattern of the offending line.
_SYNTAX_HINTS = {
    "[“”„‘’]": "use straight quotes",
    "[\u00a0\u202f\u3000]": "replace its non-breaking spaces with ordinary ones",
    r'"[^"]*\\': "in a path, write / for \\",
    r"= *-?\d+,\d": "write a decimal point, and put a list in [ ]",
    r"= *(True|False|TRUE|FALSE|yes|no|on|off)\b": "write true or false",
    r"""= *\[? *(?!true|false)[^\d\s"'\[{+-]""": "put text in quotes",
    r"^[\w. ]+:": "write = after a key",
}


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_TOML_CHARACTERS)
    if match := _LONG_KEY.search(text):
        line_number = text.count("\n", 0, match.start()) + 1
        raise InputError(f"a key may have at most {MAX_KEY_PARTS} parts", path, line_number)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        location = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(location[1]) - 1 if location else -1][:1000]
        hints = [hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line)]
        if str(error).startswith("Cannot"):
            hints = ["give each key and table once"]
        raise InputError("; ".join([f"this is not valid TOML: {error}", *hints[:1]]), path) from error


def merge_tables(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `overrides` into `base`: tables recursively, other values by replacement."""
    nested = [key for key, value in overrides.items() if isinstance(value, dict) and isinstance(base.get(key), dict)]
    return {**base, **overrides, **{key: merge_tables(base[key], overrides[key]) for key in nested}}


def iter_setting_names(annotation: Any, prefix: str = "") -> Iterator[str]:
    """Yield every dotted key of a dataclass, at any depth. NAME is a placeholder for a user-defined key."""
    if dataclasses.is_dataclass(annotation):
        for field in dataclasses.fields(annotation):
            yield prefix + field.name
            yield from iter_setting_names(field.type, f"{prefix}{field.name}.")
    elif typing.get_origin(annotation) is dict:
        yield from iter_setting_names(typing.get_args(annotation)[1], f"{prefix}NAME.")
    elif typing.get_origin(annotation) is typing.Union:
        yield from iter_setting_names(typing.get_args(annotation)[0], prefix)


def describe_unknown_setting(prefix: str, key: str, siblings: Collection[str], all_names: Iterable[str]) -> str:
    """Return the error message for `key`, which may be misspelt, in the wrong table, or both."""
    names_by_key: dict[str, list[str]] = {}
    for name in all_names:
        names_by_key.setdefault(name.rpartition(".")[2], []).append(name)
    intended = key if key in names_by_key else find_closest_match(key, siblings, 0.75)
    intended = intended or find_closest_match(key, names_by_key, 0.8)
    if intended and intended not in siblings:
        return f"there is no setting {prefix}{key}; did you mean {' or '.join(names_by_key[intended][:3])}?"
    return f"there is no setting {prefix}{key}; {format_suggestion(key, siblings)}"


def bounded_field(default: Any, minimum: float, maximum: float) -> Any:
    """Return a dataclass field whose value `parse_settings` restricts to [`minimum`, `maximum`]."""
    return dataclasses.field(default=default, metadata={"limits": (minimum, maximum)})


def parse_settings[Settings](settings_class: type[Settings], table: object, path: Path) -> Settings:
    """Build a `settings_class` from `table`, resolving paths relative to the file `path`.

    A single value is accepted for a tuple, but not for a list. The value of an `Annotated[X, validator]` field is
    passed to `validator`, whose ValueError becomes the error message.
    """
    settings: Settings = _Converter(settings_class, path).convert_value(settings_class, table, "")
    return settings


class _Converter:
    def __init__(self, root_class: Any, path: Path) -> None:
        self._root_class, self._path = root_class, path

    def convert_value(self, annotation: Any, value: Any, name: str) -> Any:
        """Convert `value` to the type `annotation`; `name` is its dotted key, for error messages."""
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if origin is typing.Union:  # only `X | None`
            return None if value is None else self.convert_value(arguments[0], value, name)
        if origin is typing.Annotated:
            converted = self.convert_value(arguments[0], value, name)
            try:
                for validate in arguments[1:]:
                    validate(converted)
            except ValueError as error:
                raise self._build_error(f"{name} {error}") from error
            return converted
        if origin is list:
            items = self._convert_scalar(list, value, name)
            return [self.convert_value(arguments[0], item, f"each entry of {name}") for item in items]
        if origin is tuple:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(self.convert_value(arguments[0], item, name) for item in items)
        if origin is typing.Literal:
            if value not in arguments:
                suggestion = format_suggestion(str(value), arguments)
                raise self._build_error(f"{name} cannot be {_format_value(value)}; {suggestion}")
            return value
        if origin is dict or dataclasses.is_dataclass(annotation):
            prefix = name and f"{name}."
            if not isinstance(value, dict):
                first_key = next(iter_setting_names(annotation, prefix), f"{prefix}NAME")
                example = f"; set its keys, such as {first_key}" if name else ""
                raise self._build_error(f"{name or 'the file'} must be a table, not {_format_value(value)}{example}")
            if origin is dict:
                return {key: self.convert_value(arguments[1], item, prefix + key) for key, item in value.items()}
            return self._convert_dataclass(annotation, value, prefix)
        return value if annotation is Any else self._convert_scalar(annotation, value, name)

    def _convert_scalar(self, annotation: Any, value: Any, name: str) -> Any:
        if annotation is Path and isinstance(value, str | Path):
            if re.search(r"[\0\b\t\n\f\r]", str(value)):  # as "data\train.tsv" has
                raise self._build_error(f"{name} is {_format_value(value)}, with a control character; write / for \\")
            # Convert through bytes, so that the file is found in any locale.
            file_name = os.fsdecode(str(value).replace("\\", "/").encode(errors="surrogateescape"))
            return self._path.parent / os.path.expanduser(file_name)  # noqa: PTH111  (any user name)
        if type(value) is int and abs(value) >= 1 << 64:
            raise self._build_error(f"{name} is too large a number")
        if type(value) is annotation or (annotation is float and type(value) is int):
            return annotation(value)
        is_quoted = annotation in (bool, int, float) and re.fullmatch(r"'(-?[\d.]+|true|false)'", _format_value(value))
        hint = "; remove the quotes" if is_quoted else ""
        if annotation in (str, list) and isinstance(value, dict):
            hint = '; put a key that has a dot in quotes, as in "etc."'
        raise self._build_error(f"{name} must be {_TYPE_DESCRIPTIONS[annotation]}, not {_format_value(value)}{hint}")

    def _convert_dataclass(self, settings_class: Any, table: dict[str, Any], prefix: str) -> Any:
        fields = {field.name: field for field in dataclasses.fields(settings_class)}
        values = {}
        for key, value in table.items():
            if key not in fields:
                all_names = iter_setting_names(self._root_class)
                raise self._build_error(describe_unknown_setting(prefix, key, fields, all_names))
            values[key] = self.convert_value(fields[key].type, value, prefix + key)
            if (limits := fields[key].metadata.get("limits")) and value is not None:
                minimum, maximum = limits
                if not minimum <= value <= maximum:
                    raise self._build_error(f"{prefix}{key} must be from {minimum:.9g} to {maximum:.9g}, not {value}")
        for name, field in fields.items():
            if name not in values and field.default is field.default_factory is dataclasses.MISSING:
                raise self._build_error(f"the setting {prefix}{name} is missing")
        try:
            return settings_class(**values)
        except InputError as error:  # from the dataclass's own checks
            raise self._build_error(f"{prefix[:-1]}: {error.message}" if prefix else error.message) from error

    def _build_error(self, message: str) -> InputError:
        return InputError(message, self._path)


def _format_value(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else reprlib.repr(value)
