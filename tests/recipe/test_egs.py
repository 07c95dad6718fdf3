"""Two complete recipes, checked against the WER that docs/benchmarks.md reports for `--preset gmm`.

With an encoder they would take five minutes more. tests/manual/test_examples.py trains a default model.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kaldiwrap.corpus import read_corpus
from kaldiwrap.recipe.runner.recipe_file import Recipe
from kaldiwrap.recipe.settings import Settings


@pytest.fixture
def run_recipe(kaldiwrap, request, tmp_path):
    def run(name, *sources):
        directory = request.config.rootpath / "egs" / name
        subprocess.run([sys.executable, directory / "prepare.py", *sources, tmp_path / "data"], check=True)
        recipe = (directory / "recipe.toml").read_text().replace("[train]", '[train]\npreset = "gmm"')
        (tmp_path / "recipe.toml").write_text(recipe)
        page = kaldiwrap("run", tmp_path / "recipe.toml").stdout
        (test,) = json.loads((tmp_path / "exp/results.json").read_bytes()).values()
        return page, test["model"]

    return run


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("egs/*/*.toml")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_only_the_benchmark_recipes_have_an_encoder(path):
    if "[train]" in path.read_text():
        encoders = {system.settings.encoder for system in Recipe.load(path).systems.values()}
        assert encoders == {"whisper-base" if path.parent.name in ("telephony", "an4", "unseen") else None}
    else:
        Settings.load(config=path)


def test_a_system_can_reuse_every_stage(kaldiwrap, digits, tmp_path):
    (tmp_path / "r.toml").write_text(
        f'[train]\ncorpora = "{digits}/test.tsv"\npreset = "gmm"\nschedule = ["mono"]\n[systems.a]\n'
        f'[systems.b]\nsearch.beam = 12\n[tests.digits]\ncorpora = "{digits}/test.tsv"\n'
    )
    result = kaldiwrap("run", tmp_path / "r.toml")
    assert result.stderr.count("am-mono: done") == 1
    assert "Less a, points" in result.stdout


def test_an4(run_recipe, data):
    _, score = run_recipe("an4", data / "an4")
    assert score["words"] == 773
    assert score["wer"] <= 7.5  # A regression bound: with so few words, one point is eight errors.


def test_telephony(run_recipe, kaldiwrap, tmp_path):
    page, score = run_recipe("telephony")
    assert score["utterances"] == 210
    assert score["wer"] <= 20
    assert score["language_accuracy"] >= 97
    assert list(score["languages"]) == ["en", "es", "fr"]
    assert "Hypothesis" in page
    assert "@" not in page
    assert "done in" not in kaldiwrap("run", tmp_path / "recipe.toml").stderr

    model, english = (tmp_path / "exp/model", read_corpus([tmp_path / "data/test.tsv"]).utterances[0].audio.path)
    assert {"no@en", "no@es"} <= set((model / "lang/words.txt").read_text().split())
    forced = json.loads(kaldiwrap("transcribe", model, english, "--language", "fr", "--format", "json").stdout)
    assert {word["language"] for word in forced["words"]} == {"fr"}
