"""The recipe file: a TOML description of systems to train and test sets to evaluate them on."""

import dataclasses
import os
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Any

from kaldiwrap.audio.channel import Channel
from kaldiwrap.errors import InputError
from kaldiwrap.formats.settings import (
    bounded_field,
    describe_unknown_setting,
    iter_setting_names,
    merge_tables,
    parse_settings,
    read_toml,
)
from kaldiwrap.formats.suggestions import format_suggestion
from kaldiwrap.lm import grammar_graph, read_jsgf
from kaldiwrap.recipe import MAX_JOBS
from kaldiwrap.recipe.settings import Inputs, Settings, list_input_files, require_plain_name, require_steps_used
from kaldiwrap.recipe.train.multi_condition import check_channels
from kaldiwrap.recognizer.constraint import Constraint
from kaldiwrap.text.language_packs import canonicalize_language_code, use_packs
from kaldiwrap.text.lists import read_list

_SYSTEM_KEYS = [*iter_setting_names(Inputs), "preset", *iter_setting_names(Settings)]


@dataclass(frozen=True)
class RecipeTest:
    """A test set. `language` restricts decoding; without `speakers`, speaker labels are ignored.

    The fields from `phrases` on are those of `Constraint`.
    """

    corpora: tuple[Path, ...]
    language: str | None = None
    speakers: bool = True
    systems: tuple[str, ...] = ()
    samples: int = bounded_field(0, 0, 1000)
    channel: Channel | None = None
    phrases: Path | None = None
    grammar: Path | None = None
    rule: str | None = None
    reject: bool = True
    strictness: float = 0
    lexicons: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        self.build_constraint()

    def build_constraint(self) -> Constraint:
        return Constraint(**{option.name: getattr(self, option.name) for option in dataclasses.fields(Constraint)})


@dataclass(frozen=True)
class RecipeSystem:
    inputs: Inputs
    settings: Settings


@dataclass(frozen=True)
class _RecipeFile:
    train: dict[str, Any] = field(default_factory=dict)
    systems: dict[str, dict[str, Any]] = field(default_factory=dict)
    tests: dict[str, RecipeTest] = field(default_factory=dict)
    output: Path | None = None
    jobs: int | None = bounded_field(None, 1, MAX_JOBS)
    cmd: str | None = None


@dataclass(frozen=True)
class Recipe:
    systems: dict[str, RecipeSystem]
    tests: dict[str, RecipeTest]
    output: Path
    jobs: int | None = None
    cmd: str | None = None

    @classmethod
    def load(cls, path: Path) -> Recipe:
        """Load a recipe. Each of `[systems]` overrides `[train]`; by default there is one system, `model`."""
        table = read_toml(path)
        train_keys = [f"train.{name}" for name in _SYSTEM_KEYS]
        _reject_unknown_keys(table, list(iter_setting_names(_RecipeFile)), train_keys, path)
        file = parse_settings(_RecipeFile, table, path)
        systems = {}
        for name, changes in (file.systems or {"model": {}}).items():
            try:
                systems[name] = _parse_system(merge_tables(file.train, changes), path)
            except InputError as error:
                raise InputError(f"system {name}: {error.message}" if changes else error.message, path) from error
        require_steps_used([system.settings for system in systems.values()], path)
        for name in (*systems, *file.tests):
            require_plain_name(name, path)
        for name, test in file.tests.items():
            for unknown in set(test.systems) - systems.keys():
                suggestion = format_suggestion(unknown, systems)
                raise InputError(f"tests.{name} names the unknown system {unknown}; {suggestion}", path)
        return cls(systems, file.tests, file.output or path.parent / "exp", file.jobs, file.cmd)

    def check_inputs(self) -> None:
        """Validate all inputs up front, so that the run cannot fail on them after training an earlier system."""
        for system in self.systems.values():
            inputs = system.inputs
            self._require_paths(*inputs.all_corpora, *inputs.dev, kind="corpus")
            self._require_paths(*list_input_files(inputs, system.settings))
            self._require_paths(inputs.start_from, kind="model")
            check_channels(system.settings)
            with use_packs(inputs.packs):
                for language in filter(None, [inputs.language, *(test.language for test in self.tests.values())]):
                    canonicalize_language_code(language)
        for test in self.tests.values():
            self._require_paths(*test.corpora, kind="test corpus")
            self._require_paths(test.phrases, test.grammar, *test.lexicons)
            if test.channel:
                test.channel.check_resources()
            if test.phrases:
                read_list(test.phrases)
            if test.grammar:
                grammar_graph(read_jsgf(test.grammar), rule=test.rule)

    def _require_paths(self, *paths: Path | None, kind: str = "file") -> None:
        """Require `paths` to exist, except inside a system's model directory, which training will create."""
        models = [os.path.realpath(self.output / name) for name in self.systems]
        for path in filterfalse(os.path.exists, filter(None, paths)):
            if not any(map(Path(os.path.realpath(path)).is_relative_to, models)):
                raise InputError(f"there is no such {kind}", path)


def _reject_unknown_keys(table: dict[str, Any], names: list[str], nested_names: list[str], path: Path) -> None:
    top_level_keys = [name for name in names if "." not in name]
    for unknown in sorted(table.keys() - top_level_keys):
        raise InputError(describe_unknown_setting("", unknown, top_level_keys, [*names, *nested_names]), path)


def _parse_system(table: dict[str, Any], path: Path) -> RecipeSystem:
    _reject_unknown_keys(table, _SYSTEM_KEYS, [], path)
    input_keys = list(iter_setting_names(Inputs))
    inputs = parse_settings(Inputs, {key: value for key, value in table.items() if key in input_keys}, path)
    if not inputs.all_corpora:
        raise InputError("corpora is empty; name a corpus to train on", path)
    settings = {key: value for key, value in table.items() if key not in input_keys}
    return RecipeSystem(inputs, Settings.from_table(settings, path, check_unused_steps=False))
