"""The commands that write Kaldi directories, run in order in a directory with special characters in its name."""

import shutil
from pathlib import Path

from kaldiwrap.formats.atomic_write import lock_directory

# Each command, and the directory that it writes.
CHAIN = {
    "data import --language en train.tsv data": "data",
    "data copy data copy": "copy",
    "data subset data 60 some": "some",
    "data combine both some copy": "both",
    "data hold-out --cv-spk-percent 25 data rest held": "rest",
    "data perturb-speed some perturbed": "perturbed",
    "lexicon make --language en data dict": "dict",
    "lang prepare dict <unk> lang": "lang",
    "lang format-lm lang lm.arpa lang_test": "lang_test",
    "features mfcc --mfcc-config mfcc.conf data": "data",
    "features cmvn data": "data",
    "am train-mono --num-iters 4 --totgauss 100 data lang mono": "mono",
    "am align-si data lang mono ali": "ali",
    "lexicon add-probs data lang ali dict weighted": "weighted",
    "am train-deltas --num-iters 2 80 120 data lang ali tri": "tri",
    "am align-fmllr data lang tri ali_fmllr": "ali_fmllr",
    "lang const-arpa lm.arpa lang lang_const": "lang_const",
    "graph lang_test mono graph": "graph",
    "decode --model mono/final.mdl --skip-scoring true graph data mono/decode": "mono/decode",
    "rescore lm --skip-scoring true lang_test lang_test data mono/decode mono/again": "mono/again",
    "rescore const-arpa --skip-scoring true lang_test lang_const data mono/decode mono/const": "mono/const",
}


def test_commands_preserve_user_files_lock_outputs_and_survive_a_failed_write(
    project, run_command, get_error, read_files, tmp_path, monkeypatch, limit_file_size
):
    def read_outputs(directory):
        return {name: content for name, content in read_files(directory).items() if not name.startswith("log/")}

    monkeypatch.chdir(shutil.copytree(project, tmp_path / "it's, é:1"))
    Path("mfcc.conf").write_text("--sample-frequency=8000\n--use-energy=false\n")
    Path("digits.txt").write_text("zero\none\ntwo\nthree\nfour\nfive\nsix\nseven\neight\nnine\n")
    run_command("lm", "train", "digits.txt", "-o", "lm.arpa")
    for line, name in CHAIN.items():
        output = Path(name)
        run_command(*line.split())
        (output / "notes.txt").write_text("mine")
        run_command(*line.split())
        before = read_outputs(output)
        assert before["notes.txt"] == b"mine", line
        with lock_directory(output):
            assert "another kaldiwrap run" in get_error(*line.split()), line
        with limit_file_size(100):
            message = get_error(*line.split())
        assert "File too large" in message or "the disk is full" in message, line
        assert read_outputs(output) == before, line
    assert "%WER" in run_command("score", "data", "graph", "mono/again").stdout
