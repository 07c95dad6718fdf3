"""Replaces `align_si.sh`, `align_fmllr.sh` and `align_fmllr_lats.sh`."""

import logging
import shutil
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kaldiwrap.acoustic import alignment
from kaldiwrap.decoding.gmm_model import GmmAcousticModel
from kaldiwrap.formats.archive import ArchiveEntry, ScpIndex, encode_archive, parse_archive, read_chunks
from kaldiwrap.formats.binary import Ints
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.process import build_command, encode_text_archive, run_pipeline
from kaldiwrap.steps import job_archives
from kaldiwrap.steps.acoustic_job import AcousticJob, JobResult, run_jobs
from kaldiwrap.steps.data_dir import DataSplit, StepDataDir, Transcripts
from kaldiwrap.steps.directories import create_step_output, require_files
from kaldiwrap.steps.model_dir import MODEL_FILES, FeaturePipeline, ModelDir

logger = logging.getLogger(__name__)

ALIGNMENT_FAILED = "has a transcript that does not fit its audio"
NO_TEXT = "has no line in text"
_ACOUSTIC_SCALE = 0.1


@dataclass(frozen=True)
class AlignStepOptions:
    """With `lattice_beam`, the output is lattices, plus alignments only if `from_lattices`."""

    fmllr: bool = False
    beam: float = 10
    retry_beam: float = 40
    boost_silence: float = 1
    lattice_beam: float | None = None
    from_lattices: bool = False


def open_training_lang(directory: Path) -> Lang:
    names = "L.fst", "words.txt", "phones.txt", "oov.int", "topo", "phones/silence.int", "phones/disambig.int"
    return Lang(require_files(directory, "lang", *names))


def align_data(
    data_dir: Path, lang_dir: Path, model_dir: Path, output_directory: Path, num_jobs: int, options: AlignStepOptions
) -> None:
    data = StepDataDir.open(data_dir, "feats.scp", "cmvn.scp", "text")
    lang, model = open_training_lang(lang_dir), ModelDir(model_dir)
    model.require_phones_of(lang.directory)
    matrix = model.compute_feature_transform(data.feature_dim, data_dir / "feats.scp")
    transcripts = data.read_transcripts(lang)
    tasks = [
        (split, {key: transcripts[key] for key in split.feature_specifiers if key in transcripts})
        for split in data.split_into_jobs(num_jobs)
    ]
    inputs = [data_dir, lang_dir, model_dir]
    with create_step_output(output_directory, "align", (*MODEL_FILES, *job_archives.JOB_FILES), inputs) as output:
        am_dir = model.write_am_directory(output.scratch_directory / "am", matrix)
        for path in list(am_dir.glob("final.*mdl")):
            alignment.boost_silence(path, lang, options.boost_silence, path)
        run_job = partial(_run_align_job, am_dir, model.pipeline, lang, options)
        failures = run_jobs(run_job, tasks, output.directory)
        failures |= {key: NO_TEXT for key in data.utt2spk if key not in transcripts}
        output.report_failures(failures, len(data.utt2spk))
        model.copy_to(output.directory, *([] if options.fmllr else ["final.alimdl"]))
        shutil.copyfile(lang.directory / "phones.txt", output.directory / "phones.txt")
    logger.info("Aligned %d utterances into %s", len(data.utt2spk) - len(failures), output_directory)


def _run_align_job(
    am_dir: Path, pipeline: FeaturePipeline, lang: Lang, options: AlignStepOptions, task: tuple[DataSplit, Transcripts]
) -> JobResult:
    (split, transcripts), model = task, GmmAcousticModel(am_dir, lang.silence_ids)
    job, graphs = AcousticJob(split, pipeline, model), ScpIndex()

    def align_keys(model_path: Path, keys: Collection[str]) -> dict[str, Ints]:
        if new := {key: transcripts[key] for key in keys if key in transcripts and key not in graphs}:
            archive = job.directory / f"graphs.{len(graphs)}.ark"
            graphs.update(alignment.compile_train_graphs(archive, am_dir / "tree", model_path, lang, new))
        script, frames = job.directory / "selected.scp", job.fmllr.read_adapted_frames(keys)
        ScpIndex((key, graphs[key]) for key in keys if key in graphs).save(script)
        return alignment.align_features(model_path, script, frames, options.beam, options.retry_beam)

    if options.fmllr:
        job.estimate_fmllr(partial(align_keys, model.alignment_model.path))
    if options.lattice_beam is None:
        alignments = align_keys(model.path if options.fmllr else model.alignment_model.path, transcripts)
    else:
        path, frames = job.get_path(job_archives.LATTICES), job.fmllr.read_adapted_frames(transcripts)
        _write_lattices(path, model.path, lang, transcripts, frames, options.lattice_beam)
        command = build_command("lattice-best-path", "ark:-", "ark:/dev/null", "ark:-", acoustic_scale=_ACOUSTIC_SCALE)
        alignments = parse_archive(run_pipeline(command.allow_empty_output(), stdin=read_chunks(path)))
    if options.lattice_beam is None or options.from_lattices:
        job_archives.write_alignments(job.get_path(job_archives.ALIGNMENTS), alignments.items())
    return job.get_result(alignments, ALIGNMENT_FAILED)


def _write_lattices(
    path: Path, model_path: Path, lang: Lang, transcripts: Transcripts, frames: Iterable[ArchiveEntry], beam: float
) -> None:
    """Write phone-determinised lattices, which keep alternative pronunciations for chain (LF-MMI) training."""
    graphs = f"ark:{path.with_name('weighted.ark')}"
    inputs = model_path.with_name("tree"), model_path, lang.directory / "L.fst", "ark:-"
    # Unlike the aligner, the decoder needs the transition costs in the graphs.
    scales, disambiguation = {"transition_scale": 1, "self_loop_scale": 0.1}, lang.directory / "phones/disambig.int"
    compiler = build_command("compile-train-graphs", *inputs, graphs, **scales, read_disambig_syms=disambiguation)
    rows = ([key, *words] for key, words in transcripts.items())
    run_pipeline(compiler.allow_empty_output(), stdin=encode_text_archive(rows))
    options = {"beam": beam, "lattice_beam": beam, "max_active": 7000, "acoustic_scale": _ACOUSTIC_SCALE}
    decoder = build_command(
        "gmm-latgen-faster", model_path, graphs, "ark,s,cs:-", "ark:-", word_determinize=False, **options
    )
    job_archives.write_pipeline_output(path, decoder, stdin=encode_archive(frames))
