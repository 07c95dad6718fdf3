"""Adding pronunciation and silence probabilities, estimated from alignments, to a dict directory."""

import logging
from collections.abc import Iterator
from pathlib import Path

from kaldiwrap.decoding.graph import require_same_phones
from kaldiwrap.errors import InputError
from kaldiwrap.lang.aligned_pronunciations import extract_pronunciations
from kaldiwrap.lang.dict_dir import read_dict_dir, save_dict_dir
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.pronunciation_probabilities import PronouncedWord, PronunciationStats
from kaldiwrap.steps.data_dir import StepDataDir
from kaldiwrap.steps.directories import require_files
from kaldiwrap.steps.job_archives import read_alignments

logger = logging.getLogger(__name__)


def add_probabilities(
    data_dir: Path, lang_dir: Path, ali_dir: Path, dict_dir: Path, output_directory: Path, with_silence_probs: bool
) -> None:
    """Write `dict_dir` with probabilities. The data and lang directories must be those that were aligned."""
    dictionary = read_dict_dir(dict_dir)
    lang = Lang(require_files(lang_dir, "lang", "words.txt", "phones.txt", "oov.int"))
    model = require_files(ali_dir, "alignment", "final.mdl") / "final.mdl"
    if (ali_dir / "phones.txt").exists():
        require_same_phones(lang_dir, ali_dir)
    transcripts = StepDataDir.open(data_dir, "text").read_transcripts(lang)
    dict_entries = {PronouncedWord(entry.word, entry.phones) for entry in dictionary.entries}
    num_aligned = 0

    def read_utterances() -> Iterator[list[PronouncedWord]]:
        nonlocal num_aligned
        for utterance in extract_pronunciations(lang, model, transcripts, read_alignments(ali_dir)):
            num_aligned += 1
            yield utterance
        if not num_aligned:
            raise InputError(f"none of its alignments fits the transcripts of {data_dir}", ali_dir)

    stats = PronunciationStats.from_utterances(read_utterances())
    if missing := [entry for entry in stats.pronunciations if entry not in dict_entries]:
        word, phones = missing[0]
        message = f"lacks {len(missing):,} pronunciations of the alignments, such as '{word} {' '.join(phones)}'"
        if 2 * len(missing) > len(stats.pronunciations):
            raise InputError(f"{message}; give the dict and data directories that they were made with", dict_dir)
        logger.warning("%s %s", dict_dir, message)
    logger.info("Counted the words of %s of %s utterances", f"{num_aligned:,}", f"{len(transcripts):,}")
    dictionary = stats.apply_to_dictionary(dictionary, with_silence_probs)
    inputs = [data_dir, lang_dir, dict_dir]
    save_dict_dir(output_directory, dictionary, inputs, source_directory=dict_dir)
