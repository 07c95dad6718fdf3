import shutil
from contextlib import closing

import numpy as np
import pytest

from kaldiwrap import lm
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.decoding.graph import build_graph
from kaldiwrap.decoding.lattice import DecodingWeights
from kaldiwrap.decoding.lattice_decoder import DecoderOptions, LatticeDecoder
from kaldiwrap.lang.from_lexicon import write_lang_with_grammar
from kaldiwrap.lexicon import Pronouncer
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.runtime.process import build_command, run_pipeline
from kaldiwrap.text.tokens import Word

# Homophones, one-phone words, and words that are prefixes of others.
TEXT = "one to two too\nwon a eight or four\nfour for fourteen oh\nnine ninety a a\nsix sixty to one"
SENTENCES = [[f"{word}@en" for word in line.split()] for line in TEXT.split("\n")]
SPANISH = [["uno@es", "dos@es", "o@es"], ["no@es"]]
NAMES = lm.WordClasses({"name": [["ann@en"], ["ann@en", "nye@en"], ["a@en"]]})
GRAMMARS = {
    "trigram": lambda: lm.to_graph(lm.estimate(SENTENCES)),
    "classes": lambda: NAMES.to_graph(lm.estimate([*SENTENCES, ["for@en", "[name]", "to@en", "[name]"]])),
    "switching": lambda: lm.union(
        {"en": lm.to_graph(lm.estimate(SENTENCES)), "es": lm.to_graph(lm.estimate(SPANISH))}, switch_cost=1
    ),
    "one word": lambda: lm.phrase_graph([["a@en"]]),
}


@pytest.mark.parametrize(("grammar", "step"), [*((name, "am-sat") for name in GRAMMARS), ("trigram", "am-mono")])
def test_same_best_paths_and_costs_as_kaldis_graph(model, tmp_path, grammar, step):
    am_directory, phones = model.with_name("model.work") / step, Manifest.load(model).phones
    graph, lang, graph_directory, kaldi_graph_directory = (
        GRAMMARS[grammar](),
        tmp_path / "lang",
        tmp_path / "ours",
        tmp_path / "kaldis",
    )
    lexicon = Pronouncer().build_lexicon(map(Word.from_token, graph.words)).restrict_to_phones(phones)[0]
    write_lang_with_grammar(lang, lexicon, phones, graph)
    graph_directory.mkdir()
    build_graph(graph_directory, lang, am_directory)
    shutil.copytree(graph_directory, kaldi_graph_directory)
    inputs = am_directory / "tree", am_directory / "final.mdl", lang / "L_disambig.fst", lang / "G.fst"
    options = {"self_loop_scale": 0.1, "read_disambig_syms": lang / "phones/disambig.int"}
    run_pipeline(build_command("compile-graph", *inputs, kaldi_graph_directory / "HCLG.fst", **options))
    run_pipeline(build_command("fstinfo", "--fst_verify", graph_directory / "HCLG.fst"))

    def decode_random_scores(directory):
        random, num_pdfs = np.random.default_rng(0), int((graph_directory / "num_pdfs").read_text())
        with closing(LatticeDecoder(am_directory / "final.mdl", directory, DecoderOptions(90, 10**6, 0.1))) as decoder:
            for frames in range(8, 90, 8):
                lattice = decoder(random.normal(0, 30, (frames, num_pdfs)).astype(np.float32))
                path = lattice.find_best_path(lattice.compute_costs(DecodingWeights(13, 0)))
                words = [(arc.word, arc.transitions) for arc in path]
                yield words, sum(arc.graph_cost for arc in path)

    def get_phones_and_pdfs(path):
        """Ignore transition ids, because paths tie where a rare phone's states share a pdf."""
        transitions = np.frombuffer(b"".join(frames for _, frames in path), "<i4")
        return gmm_hmm.phone_of[transitions].tolist(), gmm_hmm.pdf_of[transitions].tolist()

    gmm_hmm = GmmHmm.load(am_directory / "final.mdl")
    for (words, cost), (expected, expected_cost) in zip(
        decode_random_scores(graph_directory), decode_random_scores(kaldi_graph_directory), strict=True
    ):
        assert get_phones_and_pdfs(words) == get_phones_and_pdfs(expected)
        assert cost == pytest.approx(expected_cost, abs=0.02)
        assert [word for word, _ in words] == [word for word, _ in expected]
