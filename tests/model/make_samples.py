"""Build the archive that `test_format_1.py` opens: two tiny models, a speaker profile and a few recordings.

Usage: python tests/model/make_samples.py format-1.zip format-1-tdnn.zip

The second archive holds a model with a TDNN. Both need a release that writes format 1.

All the speech is synthesised, with espeak-ng. Make an archive once for each format, with the release that
introduces it, and never again: it represents the models that users already have.
"""

import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile
import soxr

SAMPLE_RATE = 8000
ESPEAK_VARIANTS = ("m1", "m3", "m7", "f2", "f4")
CITIES = ("boston", "denver", "dallas")
SENTENCES = {
    "en": ("go to {city}", "call {number} {number}", "{number} to {city} please", "please call {city}"),
    "es": ("marca {number} {number}", "{number} por favor", "marca {number} por favor"),
}
NUMBERS = {"en": ("one", "two", "three", "four"), "es": ("uno", "dos", "tres", "cuatro")}
RECORDINGS = {
    "city": ("en", "go to denver"),
    "numbers": ("en", "call three one"),
    "spanish": ("es", "marca cuatro por favor"),
    "new-city": ("en", "go to dover"),
}
COMMON_CONFIG = """
sample_rate = 8000
[steps.mono]
gaussians = 200
[steps.lda]
lda_dimension = 16
leaves = 200
gaussians = 250
[steps.sat]
leaves = 200
gaussians = 300
"""
FILES = {
    "cities.txt": "\n".join(CITIES),
    "lexicon.txt": "boston B AA1 S T AH0 N\n",
    "text.txt": "Please go to Boston. Please call four. Go to Dallas, please.\n",
    "es/pack.toml": 'name = "Spanish"\n',
    "es/dictionary.txt": "marca\tm a ɾ k a\n",
    "bundle.toml": f"""
schedule = ["mono", "lda", "sat"]
codecs = ["gsm"]
{COMMON_CONFIG}
[language_model]
classes.city = "cities.txt"
graph_ngrams = 1
compounds = true
compound_counts = [10]
""",
    "tdnn.toml": f"""
schedule = ["mono", "lda", "sat"]
network = {{ width = 32, depth = 3, examples = 100_000 }}
{COMMON_CONFIG}
""",
    "tied.toml": f"""
schedule = ["mono", "lda", "ptm", "genones"]
front_end = {{ cdcn = true, cdcn_codewords = 16, energy = true, zero_crossings = true }}
{COMMON_CONFIG}
[steps.ptm]
gaussians = 256
[steps.genones]
gaussians = 256
""",
}


def synthesise_speech(path, language, text, variant, speed=160):
    name = {"en": "en-us", "es": "es-419"}[language]
    with tempfile.NamedTemporaryFile(suffix=".wav") as wav:
        subprocess.run(["espeak-ng", f"-v{name}+{variant}", f"-s{speed}", "-w", wav.name, text], check=True)
        samples, rate = soundfile.read(wav.name)
    padded = [0.0] * (SAMPLE_RATE // 5) + list(0.7 * soxr.resample(samples, rate, SAMPLE_RATE))
    soundfile.write(path, padded, SAMPLE_RATE)


def write_corpus(directory):
    rng, rows = random.Random(1), ["audio\ttext\tspeaker\tlanguage"]
    for index in range(200):
        language, variant = ("en", "es")[index % 2], ESPEAK_VARIANTS[index % len(ESPEAK_VARIANTS)]
        choices = {"{city}": CITIES, "{number}": NUMBERS[language]}
        words = rng.choice(SENTENCES[language]).split()
        text = " ".join(rng.choice(choices.get(word, [word])) for word in words)
        synthesise_speech(directory / f"{index}.wav", language, text, variant, rng.randint(140, 190))
        rows.append(f"{index}.wav\t{text}\t{variant}-{language}\t{language}")
    (directory / "train.tsv").write_text("\n".join(rows))
    (directory / "few.tsv").write_text("\n".join([rows[0], *rows[2::5]]))


def main(archive, tdnn_archive):
    with tempfile.TemporaryDirectory() as name:
        work_directory, samples = Path(name), Path(name) / "samples"
        for directory in (samples, work_directory / "es"):
            directory.mkdir()
        for file, text in FILES.items():
            (work_directory / file).write_text(text, encoding="utf-8")
        write_corpus(work_directory)
        for file, (language, text) in RECORDINGS.items():
            synthesise_speech(samples / f"{file}.flac", language, text, "m3")
        for arguments in (
            "train train.tsv -o samples/bundle --work 1 --config bundle.toml --dev few.tsv"
            " --lexicon lexicon.txt --lm-text text.txt --pack es",
            "train train.tsv -o samples/tied --work 2 --config tied.toml",
            "train train.tsv -o tdnn --work 3 --config tdnn.toml",
            "adapt samples/bundle few.tsv --profile samples/profile.npz",
        ):
            subprocess.run([sys.executable, "-m", "kaldiwrap", *arguments.split()], cwd=work_directory, check=True)
        shutil.make_archive(str(archive.with_suffix("")), "zip", samples)
        shutil.make_archive(str(tdnn_archive.with_suffix("")), "zip", work_directory / "tdnn")


if __name__ == "__main__":
    main(*(Path(name).absolute() for name in sys.argv[1:]))
