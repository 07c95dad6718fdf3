import json
import subprocess
from pathlib import Path


def test_generated_stages_sh_runs(recipe):
    assert float((recipe / "exp/tri3/decode_test/scoring_kaldi/best_wer").read_text().split()[1]) < 15


def test_generated_run_sh_runs_from_any_directory(run_cli, digits):
    run_cli("new", "my recipe")
    assert "CORPUS" in subprocess.run(["my recipe/run.sh"], capture_output=True, text=True).stderr
    Path("corpus.tsv").write_bytes((digits / "test.tsv").read_bytes())
    result = subprocess.run(["my recipe/run.sh", "corpus.tsv"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(Path("my recipe/exp/results.json").read_text())["test"]["model"]["wer"] < 30
    assert "is there already" in run_cli("new", "my recipe", fails=True)
