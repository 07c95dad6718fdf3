"""Extract word pronunciations and inter-word silences from alignments, as `steps/get_prons.sh` does."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from kaldiwrap.formats.archive import ArchiveEntry, encode_archive
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.lang.dictionary import strip_position_suffix
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.pronunciation_probabilities import PronouncedWord
from kaldiwrap.runtime.process import build_command, open_pipeline


def extract_pronunciations(
    lang: Lang, model_path: Path, transcripts: Mapping[str, Sequence[int]], alignments: Iterable[ArchiveEntry]
) -> Iterator[list[PronouncedWord]]:
    """Yield the words of each alignment that has a matching transcript (word ids of `lang`) in `transcripts`."""
    words = {word_id: word for word, word_id in lang.word_ids.items()}
    program, table = "lattice-align-words", lang.directory / "phones/word_boundary.int"
    if not (has_positions := table.exists()):
        program, table = "lattice-align-words-lexicon", lang.directory / "phones/align_lexicon.int"
    phones = {index: strip_position_suffix(name) if has_positions else name for name, index in lang.phone_ids.items()}

    @cache
    def parse_pronunciation(id_fields: bytes) -> PronouncedWord:
        word_id, *phone_ids = map(int, id_fields.split())
        return PronouncedWord(words[word_id], tuple(phones[phone_id] for phone_id in phone_ids))

    with tempfile.TemporaryDirectory() as temporary_directory:
        text_path = Path(temporary_directory, "text.int")
        write_rows(text_path, ([key, *word_ids] for key, word_ids in transcripts.items()))
        with open_pipeline(
            build_command("linear-to-nbest", "ark:-", f"ark:{text_path}", "", "", "ark:-").allow_empty_output(),
            build_command(program, table, model_path, "ark:-", "ark:-", output_error_lats=False).allow_empty_output(),
            build_command("nbest-to-prons", model_path, "ark:-", "-").allow_empty_output(),
            stdin=encode_archive(alignments),
        ) as output:
            rows = (line.split(maxsplit=3) for line in output)
            for _, utterance in groupby(rows, lambda row: row[0]):
                yield [parse_pronunciation(row[3]) for row in utterance]
