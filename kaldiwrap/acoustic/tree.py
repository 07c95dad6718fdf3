"""Building phonetic decision trees and their initial models. `context_dependency` reads the trees."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kaldiwrap.formats.archive import ArchiveEntry, encode_archive
from kaldiwrap.formats.kaldi_text import read_rows, read_symbols
from kaldiwrap.lang.dictionary import strip_position_suffix
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lexicon.phonology.inventory import split_language
from kaldiwrap.runtime.executor import distributed_map, group_for_summation, make_temporary_path
from kaldiwrap.runtime.process import build_command, run_pipeline


def init_monophone_model(tree: Path, model: Path, lang: Lang, feature_dim: int, sample: Iterable[ArchiveEntry]) -> None:
    """Initialise every pdf as one Gaussian with the mean and variance of `sample`."""
    sets = lang.directory / "phones/sets.int"
    command = build_command(
        "gmm-init-mono", lang.directory / "topo", feature_dim, model, tree, shared_phones=sets, train_feats="ark:-"
    )
    run_pipeline(command, stdin=encode_archive(sample))


def accumulate_tree_stats(
    output: Path, model: Path, lang: Lang, alignments: Path, features: Iterable[ArchiveEntry]
) -> Path:
    """Write the statistics of each HMM state in each triphone context to `output`."""
    silence = ":".join(map(str, lang.read_ids("phones/context_indep.int")))
    command = build_command("acc-tree-stats", model, "ark:-", f"ark,s,cs:{alignments}", output, ci_phones=silence)
    run_pipeline(command.allow_empty_output(), stdin=encode_archive(features))
    return output


def build_tree(tree: Path, model: Path, lang: Lang, stats_paths: Sequence[Path], max_leaves: int) -> None:
    """Use the lang directory's phonetic questions, plus clustered phone sets if those are insufficient."""
    phones, topology = lang.directory / "phones", lang.directory / "topo"
    stats = _sum_tree_stats(list(distributed_map(_sum_tree_stats, group_for_summation(stats_paths))))
    questions = stats.with_name("questions.qst")
    phone_sets = [(phones / "extra_questions.int").read_bytes()]
    if not _can_distinguish_all_phones(phones):
        phone_sets.append(run_pipeline(build_command("cluster-phones", stats, phones / "sets.int", "-")))
    run_pipeline(build_command("compile-questions", topology, "-", questions), stdin=phone_sets)
    roots = phones / "roots.int"
    run_pipeline(build_command("build-tree", stats, roots, questions, topology, tree, max_leaves=max_leaves))
    run_pipeline(build_command("gmm-init-model", tree, stats, topology, model))


def _sum_tree_stats(stats_paths: Sequence[Path]) -> Path:
    if len(stats_paths) == 1:
        return stats_paths[0]
    sum_path = make_temporary_path(stats_paths[0].with_name("contexts"))
    run_pipeline(build_command("sum-tree-stats", sum_path, *stats_paths))
    return sum_path


def _can_distinguish_all_phones(phones_directory: Path) -> bool:
    questions = [set(row) for row in read_rows(phones_directory / "extra_questions.int")]
    nonsilence = {row[0] for row in read_rows(phones_directory / "nonsilence.int")}
    representatives = [row[0] for row in read_rows(phones_directory / "sets.int") if row[0] in nonsilence]
    phone_ids = read_symbols(phones_directory.with_name("phones.txt"))
    base_phone_of = {
        str(phone_id): split_language(strip_position_suffix(name))[0] for name, phone_id in phone_ids.items()
    }
    answers = {tuple(phone in question for question in questions) for phone in representatives}
    return len(answers) >= len({base_phone_of[phone] for phone in representatives})
