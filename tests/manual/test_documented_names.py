"""The Python names that the manual shows, which users' programs rely on."""

import inspect
from annotationlib import Format
from pkgutil import resolve_name

import pytest

# Each name is below `kaldiwrap`. Parameters follow where the manual passes them by keyword.
DOCUMENTED_NAMES = """
train:language,lexicons,words,lm,lm_text,dev,packs,preset,encoder,work,jobs,cmd,settings
extend:words,lm_text,classes,lexicons,packs,language,text_weight adapt:output,profile,language using_jobs:count,cmd
Recognizer:model,profile,codec,mllr,encoder Recognizer.transcribe:audio,sample_rate,language,phrases,grammar,n_best
Recognizer.transcribe_corpus:corpora,language,phrases,grammar,n_best,channels Recognizer.close
Recognizer.align:audio,text,sample_rate,language Recognizer.adapt:audio,text,sample_rate,language
Recognizer.stream:sample_rate,language,phrases,grammar,pause Stream.accept Stream.partial Stream.finish
Transcript Problem:id,reason Profile.save InputError ToolError KaldiwrapError
acoustic.gaussians.sort_frames acoustic.hda.estimate_hda
audio.load audio.channel.Channel:noise_kinds,snr,codec audio.channel.Simulator
corpus.read_corpus:language corpus.spoken_words corpus.write_data_dir:sample_rate corpus.write_table
decoding.rescoring.Rescorer decoding.lattice_archives.rescore_archives engine.kaldi.environment
features.cdcn.Cdcn.estimate features.cdcn.Cdcn.restore features.cdcn.learn_codebook
features.front_end.FrontEnd.cosine_transform features.quantiser.Quantiser.train
features.stream.encode_stream features.stream.decode_stream
lexicon.g2p.train:method lexicon.g2p.load lexicon.g2p.evaluate
lm.estimate:order,vocabulary lm.estimate_from_text lm.perplexity lm.write_arpa lm.to_graph lm.prune lm.interpolate
lm.fit_weights lm.WordClasses lm.union lm.grammar_graph lm.phrase_graph lm.read_jsgf lm.parse_jsgf lm.read_phrases
lm.WordGraph.sentence_cost lm.sources.TextReader.speak
recipe.compensation.compensate recipe.simulation.simulate_corpus recipe.settings.Settings
recipe.inspection.screen_corpus recipe.inspection.state_qualities recipe.resizing.resize_model recipe.resizing.tie_model
recipe.train.train recipe.train.train_acoustic_model recipe.lm_text.condition_texts recipe.lm_text.read_texts
recipe.language_model.run_language_model recipe.language_model.write_lang_for recipe.lm_tokens.Vocabulary
recipe.ngrams.estimate_models recipe.ngrams.perplexity_of
recognizer.adapter.Adapter.confirm:profile,audio,text recognizer.recognizer.Recognizer.transcribe_all:language
recognizer.constraint.Constraint:phrases,grammar,rule,reject,strictness,lexicons
text.normalize.normalize text.normalize.normalize_tokens text.normalize.fold text.condition.condition
text.vocabulary.build_vocabulary text.vocabulary.coverage text.blocks.minimal_blocks
text.compounds.find_compounds text.compounds.join text.compounds.split
text.identify.identify_text text.identify.identify_words:languages,models text.letter_model.LetterModel.train
"""


@pytest.mark.parametrize("entry", DOCUMENTED_NAMES.split(), ids=lambda entry: entry.partition(":")[0])
def test_documented_name_exists_with_its_parameters(entry):
    name, _, parameters = entry.partition(":")
    value = resolve_name(f"kaldiwrap.{name}")
    assert callable(value)
    if parameters:
        assert set(parameters.split(",")) <= inspect.signature(value, annotation_format=Format.STRING).parameters.keys()
