"""Write English and Swedish training and test tables, and a code-switching test of concatenated prompts."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from common.asterisk import compute_name_checksum, fetch_prompts, read_prompts
from common.scripting import build_parser, report_errors, write_corpus, write_words

from kaldiwrap import audio
from kaldiwrap.corpus import TranscribedUtterance, Utterance, spoken_words
from kaldiwrap.formats.atomic_write import write_if_changed

SAMPLE_RATE = 8000
JOINED_WORD_COUNTS = range(2, 16)


def concatenate_prompts(
    english: Sequence[TranscribedUtterance], swedish: Sequence[TranscribedUtterance], directory: Path
) -> Iterator[Utterance]:
    """Concatenate `english` and `swedish` prompts in pairs, alternating which language comes first."""
    english_prompts, swedish_prompts = (
        sorted((prompt for prompt in part if len(prompt.words) in JOINED_WORD_COUNTS), key=compute_name_checksum)
        for part in (english, swedish)
    )
    for index, pair in enumerate(zip(english_prompts, reversed(swedish_prompts), strict=False)):
        halves = pair[::-1] if index % 2 else pair
        samples = np.concatenate([audio.load(half.utterance.audio, SAMPLE_RATE) for half in halves])
        path, wav = directory.absolute() / f"{index:03}.wav", io.BytesIO()
        soundfile.write(wav, samples, SAMPLE_RATE, "PCM_16", format="WAV")
        write_if_changed(path, wav.getvalue())
        yield replace(
            halves[0].utterance,
            id="+".join(half.utterance.id for half in halves),
            audio=audio.AudioSource(path),
            text=" ".join(word.token for half in halves for word in half.words),
            speaker="both",
            seconds=len(samples) / SAMPLE_RATE,
        )


def prepare(swedish: Path, output_directory: Path, english: Path | None) -> None:
    directories = {"en": english or fetch_prompts("en"), "sv": swedish}
    prompts = {code: spoken_words(read_prompts(directory, code))[0] for code, directory in directories.items()}
    tests = {
        code: [prompt for prompt in part if compute_name_checksum(prompt) % 4 == 0] for code, part in prompts.items()
    }
    tables = {f"test-{code}": [prompt.utterance for prompt in part] for code, part in tests.items()}
    tables["train"] = [
        prompt.utterance for part in prompts.values() for prompt in part if compute_name_checksum(prompt) % 4
    ]
    tables["joined"] = list(concatenate_prompts(tests["en"], tests["sv"], output_directory / "joined"))
    for name, utterances in tables.items():
        write_corpus(utterances, output_directory / f"{name}.tsv")
    write_words((prompt for part in prompts.values() for prompt in part), output_directory / "words.txt")


if __name__ == "__main__":
    parser = build_parser(__doc__, swedish="Asterisk's Swedish prompts, with core-sounds-sv.txt", out_dir=None)
    parser.add_argument("--prompts", type=Path, metavar="DIR", help="the English prompts; default: fetch them")
    arguments = parser.parse_args()
    with report_errors():
        prepare(arguments.swedish, arguments.out_dir, arguments.prompts)
