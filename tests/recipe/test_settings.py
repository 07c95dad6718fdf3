import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.recipe.runner.recipe_file import Recipe
from kaldiwrap.recipe.settings import PRESETS, Settings


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.toml")))
def test_every_preset_loads(preset):
    assert Settings.load(preset).schedule[0] == "mono"


def test_every_recipe_in_egs_loads(request):
    recipes = list((request.config.rootpath / "egs").glob("*/recipe.toml"))
    assert recipes
    assert all(Recipe.load(path).systems for path in recipes)


def test_systems_override_train_and_paths_are_relative_to_the_recipe(tmp_path):
    (tmp_path / "r.toml").write_text(
        '[train]\ncorpora = "a.tsv"\nsteps.sat.passes = 20\n[systems.plain]\n[systems.big]\nsteps.sat.size = 2\n'
    )
    plain, big = Recipe.load(tmp_path / "r.toml").systems.values()
    assert plain.inputs.corpora == big.inputs.corpora == (tmp_path / "a.tsv",)
    steps = [system.settings.steps["sat"] for system in (plain, big)]
    assert [(step.passes, step.size) for step in steps] == [(20, 0.4), (20, 2)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('lexicon = "a"', "did you mean lexicons?"),
        ("steps.sat.pases = 3", "no setting steps.sat.pases; did you mean passes?"),
        ('steps.sat.passes = "3"', "steps.sat.passes must be a whole number"),
        ("steps.sat.passes = 3", "steps.sat: realign, mllt and fmllr must list passes from 1 to 3"),
        ("search.beam = nan", "search.beam must be from 1 to 100"),
        ('language_model.smoothing = "kneser_ney"', "did you mean kneser-ney?"),
        ('preset = "telefone"', "did you mean telephone?"),
        ('schedule = ["tri"]', "tri comes first, so it must train monophones"),
        ('[systems."../up"]', "names a directory"),
        ("words = ", "line 3"),
    ],
)
def test_a_recipe_error_names_its_cause_and_file(tmp_path, line, message):
    (tmp_path / "r.toml").write_text(f'[train]\ncorpora = "a.tsv"\n{line}\n')
    with pytest.raises(InputError) as failure:
        Recipe.load(tmp_path / "r.toml")
    assert message in str(failure.value)
    assert "r.toml" in str(failure.value)
