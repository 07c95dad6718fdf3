"""Converting a Kaldi GMM experiment to a kaldiwrap model."""

import json
import logging
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from kaldiwrap import lm
from kaldiwrap.decoding.confidence import ConfidenceCalibration
from kaldiwrap.decoding.graph import build_graph
from kaldiwrap.decoding.lattice import DecodingWeights
from kaldiwrap.decoding.lattice_decoder import DecoderOptions
from kaldiwrap.errors import InputError
from kaldiwrap.features.front_end import WIDEBAND_RATE, FrontEnd
from kaldiwrap.features.kaldi_compatible import KaldiFeatureOptions
from kaldiwrap.features.store import compute_features
from kaldiwrap.formats.binary import Floats, save_matrix
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.formats.options import parse_option_value
from kaldiwrap.formats.settings import parse_settings
from kaldiwrap.lang.dictionary import SILENCE, SPOKEN_NOISE
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.from_lexicon import write_lang_with_grammar
from kaldiwrap.lang.fst_files import read_fst
from kaldiwrap.lexicon import Lexicon
from kaldiwrap.lm.settings import POOLED, LmSettings
from kaldiwrap.model.export import export_model
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.model.saving import replace_model_atomically
from kaldiwrap.model.vocabulary import PronunciationSources
from kaldiwrap.recipe.importing.grammar import convert_to_word_graph, recover_ngram_model
from kaldiwrap.recipe.importing.lexicon import HIDDEN_WORD_PREFIX, ImportedLang
from kaldiwrap.recipe.importing.phone_renumbering import renumber_model, renumber_tree
from kaldiwrap.recipe.language_model import write_language_model
from kaldiwrap.recipe.train.data import SpeechData
from kaldiwrap.recipe.train.tuning import tune_decoding
from kaldiwrap.recipe.vocabulary import discount_rare_homophones
from kaldiwrap.steps.features import read_mfcc_config
from kaldiwrap.steps.graph import has_standard_hmms
from kaldiwrap.steps.model_dir import ModelDir
from kaldiwrap.text.characters import fold
from kaldiwrap.text.language_packs import canonicalize_language_code
from kaldiwrap.text.tokens import UNKNOWN_WORD

logger = logging.getLogger(__name__)

_LM_SETTINGS = LmSettings(multilingual="pooled")
_FRONT_END_FIELDS = {
    "sample_frequency": "sample_rate",
    "low_freq": "low_frequency",
    "high_freq": "high_frequency",
    "num_mel_bins": "mel_bins",
    "num_ceps": "cepstra",
}
_BOOL_OPTIONS = ("raw_energy", "remove_dc_offset", "round_to_power_of_two", "snip_edges", "htk_compat", "subtract_mean")
_OMITTED_DEFAULTS = {"frame_shift": 10, "vtln_warp": 1, "htk_compat": False, "subtract_mean": False}
# These select or check the audio, which kaldiwrap reads itself.
_IGNORED_OPTIONS = ("allow_downsample", "allow_upsample", "channel", "min_duration", "vtln_low", "vtln_high", "verbose")


@dataclass(frozen=True)
class KaldiExperiment:
    """`lm` is an ARPA model that replaces the lang directory's `G.fst`; `dev` has corpora for tuning."""

    model_dir: Path
    lang: Path
    mfcc_config: Path = Path("conf/mfcc.conf")
    lm: Path | None = None
    language: str | None = None
    dev: tuple[Path, ...] = ()
    lm_weight: float | None = None
    word_penalty: float | None = None


def import_model(experiment: KaldiExperiment, output: Path) -> None:
    model_dir, kaldi_lang = ModelDir(experiment.model_dir), ImportedLang(experiment.lang)
    model_dir.require_phones_of(kaldi_lang.lang.directory)
    front_end = _read_front_end(experiment.mfcc_config, model_dir)
    feature_transform = model_dir.compute_feature_transform(front_end.feature_dim, experiment.mfcc_config)
    if not has_standard_hmms(model_dir):
        message = "only monophone, biphone and triphone models with Kaldi's standard HMM topology can be imported"
        raise InputError(message, model_dir.directory)
    if not (experiment.language or kaldi_lang.is_arpabet):
        raise InputError("its phones do not identify its language; name that with --language", experiment.lang)
    language = canonicalize_language_code(experiment.language or "en")
    lexicon, tokens = kaldi_lang.build_lexicon(language)
    dev = SpeechData.read(experiment.dev, language) if experiment.dev else None
    if dev:
        lexicon = discount_rare_homophones(lexicon, Counter(chain.from_iterable(dev.words.values())))
    with replace_model_atomically(output) as directory, tempfile.TemporaryDirectory(prefix="kaldiwrap-") as name:
        subdirectories = [Path(name) / part for part in ("words", "am", "graph", "tuning")]
        for subdirectory in subdirectories:
            subdirectory.mkdir()
        lm_directory, am_directory, graph_directory, tuning_directory = subdirectories
        languages = _write_lang(lm_directory, experiment, kaldi_lang, lexicon, tokens, language)
        _write_acoustic_model(am_directory, lm_directory / "lang", model_dir, kaldi_lang, feature_transform)
        build_graph(graph_directory, lm_directory / "lang", am_directory)
        manifest = Manifest(
            languages,
            tuple(kaldi_lang.phones),
            front_end,
            DecodingWeights(),
            DecoderOptions(),
            language_model=_LM_SETTINGS.as_table(),
            training={"imported": {"phones": kaldi_lang.kaldi_phone_of}},
        )
        if dev:
            manifest = _tune_manifest(manifest, tuning_directory, am_directory, graph_directory, dev)
        configured = {"lm_weight": experiment.lm_weight, "word_penalty": experiment.word_penalty}
        overrides = {key: value for key, value in configured.items() if value is not None}
        manifest = replace(manifest, weights=replace(manifest.weights, **overrides))
        sources = PronunciationSources.from_lexicons(_write_g2p_lexicon(lm_directory, kaldi_lang, lexicon))
        export_model(directory, manifest, am_directory, lm_directory, graph_directory, sources)
    logger.info("Imported %d phones and %d words into %s", len(kaldi_lang.phones), len(lexicon.entries), output)


def _read_front_end(config: Path, model_dir: ModelDir) -> FrontEnd:
    """Build the front end from the recipe's `mfcc.conf` at `config` and the model's option files."""
    fields: dict[str, Any] = {"sample_rate": WIDEBAND_RATE}
    options: dict[str, Any] = asdict(model_dir.pipeline.kaldi_options) | {"others": [], "norm_means": True}
    for name, text in read_mfcc_config(config).items():
        if name in _FRONT_END_FIELDS:
            if not (number := parse_option_value(name, text, float, config)).is_integer():
                raise InputError(f"--{name.replace('_', '-')} must be a whole number for a model", config)
            fields[_FRONT_END_FIELDS[name]] = int(number)
        elif name in ("dither", "cepstral_lifter"):
            options[name] = parse_option_value(name, text, float, config)
        elif name == "use_energy":
            options[name] = parse_option_value(name, text, bool, config)
        elif name not in _IGNORED_OPTIONS:
            value_type = bool if name in _BOOL_OPTIONS else float if name in _OMITTED_DEFAULTS else None
            value = parse_option_value(name, text, value_type, config) if value_type else text
            if value != _OMITTED_DEFAULTS.get(name):
                options["others"].append(f"{name}={str(value).lower()}")
    cmvn_path = model_dir.directory / "cmvn_opts"
    for name, text in model_dir.pipeline.cmvn.items():
        if name not in ("norm_means", "norm_vars"):
            raise InputError(f"a model's features cannot be made with --{name.replace('_', '-')}", cmvn_path)
        options[name] = parse_option_value(name, text, bool, cmvn_path)
    front_end, context = FrontEnd(**fields), model_dir.pipeline.context_frames
    return replace(front_end, context=context, stock=parse_settings(KaldiFeatureOptions, options, config))


def _write_lang(
    directory: Path,
    experiment: KaldiExperiment,
    kaldi_lang: ImportedLang,
    lexicon: Lexicon,
    tokens: Mapping[str, str],
    language: str,
) -> tuple[str, ...]:
    """Write the lang directory, lexicon and LM. Return the words' languages, with `language` first."""
    languages = tuple(sorted({word.language for word in lexicon.entries}, key=lambda code: (code != language, code)))
    if experiment.lm:
        ngrams: lm.NgramModel | None = lm.read_model(experiment.lm)
    elif not (path := kaldi_lang.lang.directory / "G.fst").exists():
        message = "has no G.fst; name the lang directory that the graph was made from, or give --lm"
        raise InputError(message, experiment.lang)
    else:
        grammar, symbols = read_fst(path), {kaldi_lang.lang.word_ids[symbol]: symbol for symbol in tokens}
        ngrams = recover_ngram_model(grammar, symbols, directory)
    if ngrams is None:
        logger.warning("G.fst is a grammar and not an n-gram model, so only with --lm can words be added later")
        graph = convert_to_word_graph(grammar, {word_id: tokens[symbol] for word_id, symbol in symbols.items()})
        write_lang_with_grammar(directory / "lang", lexicon, kaldi_lang.phones, graph)
        lexicon.save(directory / "lexicon.tsv")
        return languages
    casefolded_tokens = {fold(symbol): token for symbol, token in tokens.items()}
    word_tokens = {word: tokens.get(word) or casefolded_tokens.get(fold(word)) for word in ngrams.words}
    if not set(word_tokens.values()) - {None, UNKNOWN_WORD}:
        raise InputError(f"has none of the words of {kaldi_lang.lang.directory / 'words.txt'}", experiment.lm)
    models, classes = {POOLED: ngrams.renamed(word_tokens.get)}, {POOLED: lm.WordClasses({})}
    write_language_model(directory, models, classes, lexicon, kaldi_lang.phones, _LM_SETTINGS, languages)
    return languages


def _write_acoustic_model(
    directory: Path, lang_directory: Path, model_dir: ModelDir, kaldi_lang: ImportedLang, feature_transform: Floats
) -> None:
    """Write the model with kaldiwrap's phone numbering, so that lang directories with new words match it."""
    old_phone_ids = kaldi_lang.get_old_phone_ids(Lang(lang_directory).phone_ids)
    renumber_tree(model_dir.directory / "tree", directory / "tree", old_phone_ids)
    for path in filter(None, (model_dir.model_path, model_dir.alignment_model_path)):
        (lang_directory / "topo").write_text(renumber_model(path, directory / path.name, old_phone_ids))
    save_matrix(directory / "final.mat", feature_transform)
    shutil.copyfile(lang_directory / "phones.txt", directory / "phones.txt")


def _write_g2p_lexicon(directory: Path, kaldi_lang: ImportedLang, lexicon: Lexicon) -> Sequence[Path]:
    """Write the lexicon as G2P training data, the only source of new pronunciations for a custom phone set."""
    if kaldi_lang.is_arpabet:
        return []
    rows = (
        [word.spelling, *variant.phones]
        for word, variants in lexicon.entries.items()
        for variant in variants
        if word.spelling[0] != HIDDEN_WORD_PREFIX and {SILENCE, SPOKEN_NOISE}.isdisjoint(variant.phones)
    )
    write_rows(directory / "lexicon.txt", rows)
    return [directory / "lexicon.txt"]


def _tune_manifest(
    manifest: Manifest, directory: Path, am_directory: Path, graph_directory: Path, dev: SpeechData
) -> Manifest:
    compute_features(directory, manifest.front_end, list(dev.recordings.values()))
    references = {key: [word.spelling for word in words] for key, words in dev.words.items()}
    tune_decoding(directory, am_directory, graph_directory, directory, references, manifest.acoustic_model)
    tuned = json.loads((directory / "tuned.json").read_bytes())
    return replace(
        manifest,
        weights=DecodingWeights(**tuned["weights"]),
        beams=DecoderOptions(**tuned["beams"]),
        confidence=ConfidenceCalibration(**tuned["confidence"]),
        training=manifest.training | {"held_out": tuned["held_out"]},
    )
