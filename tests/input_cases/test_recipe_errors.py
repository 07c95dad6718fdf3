import dataclasses
import typing

import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.formats.settings import iter_setting_names
from kaldiwrap.recipe.runner.recipe_file import Recipe
from kaldiwrap.recipe.settings import Settings

TRAIN = '[train]\ncorpora = "a.tsv"\n'


def get_error_message(save_file, content):
    with pytest.raises(InputError) as failure:
        Settings.load(config=save_file("c.toml", content))
    return failure.value.message


def iter_numeric_settings(settings_class, prefix=""):
    """Yield the dotted name of every setting that is a number or a list of numbers."""
    for field in dataclasses.fields(settings_class):
        for field_type in (field.type, *typing.get_args(field.type)):
            if field_type in (int, float):
                yield prefix + field.name
            elif dataclasses.is_dataclass(field_type):
                step_suffix = ".sat" if typing.get_origin(field.type) is dict else ""
                yield from iter_numeric_settings(field_type, f"{prefix}{field.name}{step_suffix}.")


def test_every_key_at_every_depth_is_suggested_when_misspelt(save_file):
    for name in iter_setting_names(Settings):
        key = name.rpartition(".")[2]
        assert f"did you mean {key}?" in get_error_message(save_file, f"{name.replace('NAME', 'sat')}{key[-1]} = 1")


@pytest.mark.parametrize("value", ["-1000", "1e30", "nan", '"x"'])
def test_every_number_has_a_type_and_a_range(save_file, value):
    for name in iter_numeric_settings(Settings):
        if value != "-1000" or not name.endswith(".seed"):
            assert name.rpartition(".")[2].split("_")[0] in get_error_message(save_file, f"{name} = {value}"), name


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("order = 4", "did you mean language_model.order?"),
        ("[search]\nsmothing = 4", "did you mean language_model.smoothing?"),
        ("Sample-Rate = 8000", "did you mean sample_rate?"),
        ("steps.satt.passes = 20", "steps.satt is not in the schedule; did you mean sat?"),
        ('search.beam = "12"', "remove the quotes"),
        ("search = 12", "such as search.lm_weight"),
        ("[train]\ntune = false", "train belongs in a recipe"),
        ("search.beam = 12,5", "write a decimal point"),
        ("tune = False", "write true or false"),
        ("preset = “telephone”", "use straight quotes"),
        ("preset = telephone", "put text in quotes"),
        ("tune\u00a0= false", "non-breaking spaces"),
        ('channel.rooms = "C:\\data"', "write / for \\"),
        ('channel.rooms = "data\\rooms"', "write / for \\"),
    ],
)
def test_an_error_message_suggests_the_fix(save_file, content, message):
    assert message in get_error_message(save_file, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('corpora = "a.tsv"', "did you mean tests.NAME.corpora or train.corpora?"),
        ('[train]\ncorpus = "a.tsv"', "did you mean corpora?"),
        ("[train]\ncorpora = []", "r.toml: corpora is empty"),
        (TRAIN + "[systems.a]\n[systems.b]\nsearch.bean = 9", "system b: there is no setting search.bean"),
        (TRAIN + "[systems.a]\n[systems.b]\nsteps.trii.size = 2", "did you mean tri?"),
        (TRAIN + '[systems.a]\n[systems.b]\nlm_text = "absent"', "absent: there is no such file"),
        (TRAIN + '[tests.t]\ncorpora = "a.tsv"\nlanguage = "frensh"', "did you mean fr?"),
        (TRAIN + '[tests.t]\ncorpora = "a.tsv"\ngrammar = "g"\nrule = "cal"', "did you mean <call>?"),
    ],
)
def test_a_recipe_is_fully_validated_before_any_work(save_file, content, message):
    save_file("a.tsv", ""), save_file("g", "public <call> = yes;")
    with pytest.raises(InputError) as failure:
        Recipe.load(save_file("r.toml", content)).check_inputs()
    assert message in str(failure.value)


def test_a_system_may_use_what_an_earlier_one_will_write(save_file):
    save_file("a.tsv", "")
    systems = '[systems.a]\n[systems.b]\nstart_from = "exp/a"\nlexicons = "exp/{}/lexicon.tsv"'
    Recipe.load(save_file("r.toml", TRAIN + systems.format("a"))).check_inputs()
    with pytest.raises(InputError, match="no such file"):
        Recipe.load(save_file("r.toml", TRAIN + systems.format("c"))).check_inputs()


def test_a_step_may_serve_one_system_and_a_path_may_be_windows(save_file, tmp_path):
    content = "[train]\ncorpora = 'data\\a.tsv'\nsteps.more.passes = 2\n[systems.a]\n[systems.b]\n"
    recipe = Recipe.load(save_file("r.toml", content + 'schedule = ["mono", "more"]'))
    assert recipe.systems["b"].inputs.corpora == (tmp_path / "data/a.tsv",)
