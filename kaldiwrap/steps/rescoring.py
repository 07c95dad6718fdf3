"""Lattice rescoring steps: replaces `lmrescore.sh` and `lmrescore_const_arpa.sh`, and adds language ID rescoring."""

import itertools
import logging
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from kaldiwrap.decoding.language_id import N_BEST, compute_switching_penalty
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice
from kaldiwrap.decoding.lattice_archives import read_lattices
from kaldiwrap.errors import InputError
from kaldiwrap.formats.archive import read_chunks
from kaldiwrap.formats.kaldi_text import read_symbols, write_rows
from kaldiwrap.formats.lattice import LatticeArc, format_lattice, renumber_states
from kaldiwrap.formats.text import read_lines
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.executor import distributed_map, make_temporary_path
from kaldiwrap.runtime.process import KaldiCommand, build_command, run_pipeline
from kaldiwrap.steps import job_archives
from kaldiwrap.steps.directories import StepOutput, create_step_output, require_files
from kaldiwrap.steps.lattice_symbols import record_symbol_table, require_matching_symbol_table
from kaldiwrap.text.tokens import Word

logger = logging.getLogger(__name__)

_DISAMBIGUATION = re.compile(r"#g?\d+")
_RescoreArchive = Callable[[Path, Path], None]  # From the source path to the target path.


def rescore_with_lm(
    old_lang_dir: Path, new_lang_dir: Path, decode_dir: Path, output_directory: Path, const_arpa: bool = False
) -> None:
    """Replace the costs of the old `G.fst` by those of the new `G.fst` or, with `const_arpa`, `G.carpa`."""
    old_lm = require_files(old_lang_dir, "lang", "G.fst", "words.txt") / "G.fst"
    new_lm_name = "G.carpa" if const_arpa else "G.fst"
    new_lm = require_files(new_lang_dir, "lang", new_lm_name, "words.txt") / new_lm_name
    old_ids, new_ids = Lang(old_lm.parent).word_ids, Lang(new_lm.parent).word_ids
    words_path = old_lm.with_name("words.txt")
    for word, word_id in old_ids.items():
        if new_ids.get(word) != word_id and word[0] not in "#<":
            message = f"does not give {word} the id {word_id}, as {words_path} does"
            raise InputError(f"{message}; make both from one lang directory", new_lm.with_name("words.txt"))
    archives = job_archives.list_job_files(decode_dir, job_archives.LATTICES)
    require_matching_symbol_table(archives[0], words_path)
    inputs = [decode_dir, old_lm.parent, new_lm.parent]
    with create_step_output(output_directory, "rescore", job_archives.JOB_FILES, inputs) as output:
        # Not fstproject, whose options differ between releases of OpenFst.
        ids_path, acceptor = output.scratch_directory / "disambig.int", output.scratch_directory / "old.fst"
        write_rows(ids_path, ([word_id] for word, word_id in old_ids.items() if _DISAMBIGUATION.fullmatch(word)))
        run_pipeline(build_command("fstrmsymbols", ids_path, old_lm, acceptor))
        commands = [build_command("lattice-lmrescore", "ark:-", acceptor, "ark:-", lm_scale=-1)]
        if const_arpa:
            commands.append(build_command("lattice-lmrescore-const-arpa", "ark:-", new_lm, "ark:-"))
        else:  # As failure arcs, back-off arcs are taken only where there is no n-gram.
            commands.append(build_command("lattice-compose", "ark:-", new_lm, "ark:-", phi_label=new_ids.get("#0")))
            commands.append(build_command("lattice-determinize", "ark:-", "ark:-"))
        _rescore_all_jobs(archives, partial(_rescore_with_commands, commands), output, words_path)


def rescore_by_language(
    lang_dir: Path, decode_dir: Path, output_directory: Path, weights: DecodingWeights, word2lang_path: Path | None
) -> None:
    """Keep the N-best paths, each with a code-switching penalty. `word2lang_path` overrides language tags."""
    word_ids = Lang(require_files(lang_dir, "lang", "words.txt")).word_ids
    words_path = lang_dir / "words.txt"
    overrides = _read_word_languages(word2lang_path) if word2lang_path else {}
    languages = {word: overrides.get(word) or Word.from_token(word, "").language for word in word_ids}
    language_of = {word_ids[word]: language for word, language in languages.items() if language}
    if len(set(language_of.values())) < 2:
        advice = "tag them as in no@es, or give --word-languages a file of words and their languages"
        raise InputError(f"its words are not of several languages; {advice}", words_path)
    archives = job_archives.list_job_files(decode_dir, job_archives.LATTICES)
    require_matching_symbol_table(archives[0], words_path)
    inputs = [decode_dir, lang_dir]
    with create_step_output(output_directory, "rescore", job_archives.JOB_FILES, inputs) as output:
        _rescore_all_jobs(archives, partial(_rescore_n_best_by_language, language_of, weights), output, words_path)


def _read_word_languages(path: Path) -> dict[str, str]:
    """Return each word's language, omitting words that are listed with several."""
    languages: dict[str, str] = {}
    ambiguous_words = set()
    for line_number, line in read_lines(path):
        if len(fields := line.split()) != 2:
            raise InputError("expected a word and its language", path, line_number)
        if languages.setdefault(*fields) != fields[1]:
            ambiguous_words.add(fields[0])
    return {word: language for word, language in languages.items() if word not in ambiguous_words}


def _rescore_all_jobs(archives: Sequence[Path], rescore: _RescoreArchive, output: StepOutput, words_path: Path) -> None:
    num_lattices, failures = 0, dict[str, str]()
    sources = [path.absolute() for path in archives]
    results = distributed_map(partial(_run_rescore_job, rescore, output.scratch_directory), sources)
    for source, (path, count, failed_keys) in zip(sources, results, strict=True):
        path.rename(output.directory / source.name)
        num_lattices += count
        failures |= dict.fromkeys(failed_keys, "has no path that the new model allows")
    output.report_failures(failures, num_lattices)
    shutil.copyfile(sources[0].with_name("num_jobs"), output.directory / "num_jobs")
    record_symbol_table(output.directory, read_symbols(words_path))
    logger.info("Rescored %d lattices into %s", num_lattices - len(failures), output.final_directory)


def _run_rescore_job(rescore: _RescoreArchive, scratch_directory: Path, source: Path) -> tuple[Path, int, set[str]]:
    keys, target = job_archives.read_lattice_keys(source), make_temporary_path(scratch_directory / source.name)
    rescore(source, target)
    return target, len(keys), keys - job_archives.read_lattice_keys(target)


def _rescore_with_commands(commands: Sequence[KaldiCommand], source: Path, target: Path) -> None:
    job_archives.write_pipeline_output(target, *commands, stdin=read_chunks(source))


def _rescore_n_best_by_language(
    language_of: Mapping[int, str], weights: DecodingWeights, source: Path, target: Path
) -> None:
    def rescore_lattices() -> Iterator[bytes]:
        for key, arcs in read_lattices(source):
            lattice, states, chains = Lattice(arcs), itertools.count(1), []
            for _, path in itertools.islice(lattice.generate_n_best_paths(lattice.compute_costs(weights)), N_BEST):
                languages = [language_of[arc.word] for arc in path if arc.word in language_of]
                state, penalty = 0, compute_switching_penalty(languages, weights)
                for arc in path:
                    next_state = -1 if arc is path[-1] else next(states)
                    chains.append(LatticeArc(state, next_state, arc.word, arc.graph_cost + penalty, *arc[4:]))
                    state, penalty = next_state, 0
            yield format_lattice(key, renumber_states(sorted(chains, key=lambda arc: arc.source)))

    command = build_command("lattice-determinize", "ark:-", "ark:-")
    job_archives.write_pipeline_output(target, command, stdin=rescore_lattices())
