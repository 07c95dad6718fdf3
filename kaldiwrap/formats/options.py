"""Kaldi command-line options, as stored in files such as `conf/mfcc.conf` and `splice_opts`."""

import re
from collections.abc import Mapping
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.formats.text import read_lines

_OPTION = re.compile(r"--([A-Za-z][\w-]*)(?:=(\S*))?")
_SPACED_ASSIGNMENT = re.compile(r"(--[\w-]+)\s*=(?:\s+(?=[^\s-]|-[^-]))?")  # --name = value
_BOOLEANS = dict.fromkeys(("true", "t", "1", ""), True) | dict.fromkeys(("false", "f", "0"), False)
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number"}


def parse_options(text: str, source: Path | str, line: int | None = None) -> dict[str, str]:
    """Return values by name, with `_` for `-`. As in Kaldi, the last occurrence wins and a bare flag is true."""
    options = {}
    for token in _SPACED_ASSIGNMENT.sub(r"\1=", text.partition("#")[0]).split():
        if not (option := _OPTION.fullmatch(token)):
            raise InputError(f"expected an option such as --name=value, not '{token}'", source, line)
        options[option[1].lower().replace("-", "_")] = "true" if option[2] is None else option[2]
    return options


def read_options(path: Path) -> dict[str, str]:
    return {
        name: value for number, line in read_lines(path) for name, value in parse_options(line, path, number).items()
    }


def format_options(options: Mapping[str, object]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in options.items()
        if value is not None
    ]


def write_options(path: Path, **options: object) -> None:
    """Write `options` on one line, as Kaldi's scripts do."""
    write_rows(path, [format_options(options)])


def parse_option_value[Value: (bool, int, float)](
    name: str, text: str, value_type: type[Value], source: Path | str
) -> Value:
    try:
        return value_type(_BOOLEANS[text.lower()] if value_type is bool else text)
    except KeyError, ValueError:
        message = f"--{name.replace('_', '-')} must be {_TYPE_DESCRIPTIONS[value_type]}, not '{text}'"
        raise InputError(message, source) from None
