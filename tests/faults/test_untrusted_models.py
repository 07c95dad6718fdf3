"""Malicious models with matching digests. Each payload only reads or writes a marker file beside the model."""

import hashlib
import io
import json
import os
import random
import shutil
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.formats.fst import parse_const_fst, save_const_fst
from kaldiwrap.formats.npz import read_npz
from kaldiwrap.model.manifest import Manifest

TRANSCRIBE = ["transcribe", "model", "city.flac"]
ALIGN = ["align", "model", "corpus.tsv"]
EXTEND = ["extend", "model", "--words", "words.txt", "-o", "out/new"]
ADAPT = ["adapt", "model", "corpus.tsv", "-o", "out/new"]
MAX_INT32_BYTES = struct.pack("<i", 2**31 - 1)


def update_digests(change=None, model="model"):
    """Recompute the model's file digests, then apply `change` to its manifest."""
    path = Path(model, "model.json")
    table = json.loads(path.read_bytes())
    for name in table["files"]:
        table["files"][name] = hashlib.sha256(Path(model, name).read_bytes()).hexdigest()
    if change:
        change(table)
    path.write_text(json.dumps(table))


def patch_model_file(name, after, new, skip=0):
    """Overwrite the bytes at `skip` bytes past the first occurrence of `after`."""
    data = Path("model", name).read_bytes()
    offset = data.index(after) + len(after) + skip
    Path("model", name).write_bytes(data[:offset] + new + data[offset + len(new) :])
    update_digests()


@pytest.mark.parametrize("arguments", [TRANSCRIBE, ALIGN, EXTEND, ADAPT])
def test_a_damaged_or_newer_model_is_rejected_by_name(arguments, working_directory, get_error):
    original = Path("model/am/final.mdl").read_bytes()
    Path("model/am/final.mdl").write_bytes(original[:-100])
    assert "model: the model is damaged: am/final.mdl is missing or has changed" in get_error(*arguments)
    update_digests(lambda table: table.update(format_version=3))
    assert "model.json: has format 3, and this kaldiwrap reads up to 2; upgrade it" in get_error(*arguments)
    Path("model/model.json").write_text('{"format_version": 1, "langu')
    assert "model.json: is damaged" in get_error(*arguments)
    assert not Path("out/new").exists()


def test_a_setting_from_a_later_release_names_that_release(working_directory, get_error):
    update_digests(lambda table: table.update(colour="blue", written_by="kaldiwrap 9.0"))
    assert "written by kaldiwrap 9.0" in get_error(*TRANSCRIBE)


@pytest.mark.parametrize(
    "name", ["../model/am/tree", "am/../../words.txt", "{working_directory}/words.txt", "codecs/../x"]
)
def test_path_traversal_in_the_manifest_is_rejected(name, working_directory, get_error):
    digest = hashlib.sha256(Path("model/am/tree").read_bytes()).hexdigest()
    update_digests(lambda table: table["files"].update({name.format(working_directory=working_directory): digest}))
    for arguments in (EXTEND, ADAPT, TRANSCRIBE):
        assert "leads out of the model directory" in get_error(*arguments)
    assert not Path("out").exists()


@pytest.mark.parametrize("name", ["lexicons/002.txt", "packs/en", "am/final.alimdl", "lm", "model.json"])
def test_no_link_is_followed_even_if_it_is_not_listed(name, working_directory, get_error):
    link = working_directory / "model" / name
    target = link.rename(working_directory / "private") if link.exists() else working_directory / "words.txt"
    link.symlink_to(target)
    for arguments in (EXTEND, ALIGN):
        assert f"{name} is a link" in get_error(*arguments)


def test_a_link_to_a_file_inside_the_model_is_followed(working_directory, run_command):
    Path("model/am/final.mdl").rename("model/am/40.mdl")
    Path("model/am/final.mdl").symlink_to("40.mdl")
    assert run_command(*TRANSCRIBE).stdout == "go to denver\n"
    run_command(*EXTEND)
    assert Path("out/new/am/final.mdl").read_bytes() == Path("model/am/40.mdl").read_bytes()


@pytest.mark.parametrize(
    "change", [{"ids": [2], "tokens": ["boston@en"]}, {"tokens": [1] * 25}, {"members": {}}, {"members": {"en": [1]}}]
)
def test_a_rescoring_index_must_fit_its_graph(change, working_directory, get_error):
    path = Path("model/graph/rescoring/index.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    update_digests()
    assert "graph/rescoring/index.json is not valid" in get_error(*TRANSCRIBE)


@pytest.mark.parametrize(
    ("name", "old", "missing"),
    [("lexicon.tsv", "call", "call@en"), ("lexicon.tsv", "denver", "denver@en"), ("lm/classes.json", "city", "[city]")],
)
def test_the_language_model_must_fit_the_lexicon_and_the_classes(name, old, missing, working_directory, get_error):
    Path("model", name).write_text(Path("model", name).read_text().replace(old, "other"))
    update_digests()
    assert f"its {missing} is neither a class nor in lexicon.tsv" in get_error(*EXTEND)


def test_fifo_is_rejected_without_blocking(working_directory, get_error):
    os.mkfifo("model/lexicons/002.txt")
    assert "lexicons/002.txt is not a file" in get_error(*EXTEND)


def test_unrelated_user_symlinks_and_hidden_files_are_ignored(working_directory, run_command):
    Path("model/corpus").symlink_to(working_directory)
    Path("model/lexicons/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    run_command(*EXTEND)
    assert not Path("out/new/corpus").exists()


@pytest.mark.parametrize(
    ("dotted_key", "value", "expected"),
    [
        ("front_end.context", 10**9, "context"),
        ("front_end.mel_bins", 10**9, "mel_bins"),
        ("front_end.sample_rate", 10**12, "sample_rate"),
        ("front_end.cepstra", 12, "prior_mean"),
        ("front_end.context", 3, "am/final.mat"),
        ("front_end.prior_frames", 10**400, "model.json"),
        ("front_end.low_frequency", "1 --config=marker", "low_frequency"),
        ("front_end.stock", {"others": ["vtln_map=ark:touch marker|"]}, "vtln-map"),
        ("front_end.stock", {"others": ["config=words.txt"]}, "config"),
        ("front_end.stock", {"others": ["frame_length=1e9"]}, "frame-length"),
        ("front_end.stock", {"delta_window": 10**9}, "delta_window"),
        ("beams.beam", float("inf"), "beam"),
        ("weights.lm_weight", 0, "lm_weight"),
        ("confidence.bias", float("nan"), "bias"),
        ("languages", [], "language"),
        ("languages", ["../marker"], "language"),
        ("phones", ["a b"], "phone"),
        ("language_model.word_lists", ["../words.txt"], "names other files"),
    ],
)
def test_the_manifests_values_are_checked(dotted_key, value, expected, working_directory, get_error):
    *section, key = dotted_key.split(".")
    update_digests(lambda table: (table[section[0]] if section else table).update({key: value}))
    assert expected in get_error(*TRANSCRIBE)
    assert not Path("marker").exists()


def test_kaldi_option_and_script_files_in_a_model_are_ignored(working_directory, run_command):
    for name in ("conf/mfcc.conf", "am/splice_opts", "am/cmvn_opts", "am/delta_opts"):
        Path("model", name).write_text(f"--vtln-map=ark:touch {working_directory}/marker|\n")
    for name in ("wav.scp", "am/trans.scp", "am/feats.scp", "graph/HCLG.scp"):
        Path("model", name).write_text(f"city touch {working_directory}/marker |\n")
    update_digests()
    assert run_command(*TRANSCRIBE).stdout == "go to denver\n"
    for arguments in (ALIGN, EXTEND, ADAPT):
        run_command(*arguments)
    assert not Path("marker").exists()


@pytest.mark.parametrize("name", ["ark:model", "--config=model", " model", "touch marker |"])
def test_directory_name_is_never_parsed_as_an_option_or_command(name, working_directory, run_command, get_error):
    Path("model").rename(name)
    for arguments in (["extend", "--words", "words.txt", "-o", "new", "--", name], ["align", "--", name, "corpus.tsv"]):
        if "|" in name:
            assert "Kaldi cannot open a path with |" in get_error(*arguments)
        else:
            run_command(*arguments)
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    ("name", "old", "arguments"),
    [("lm/classes.json", '"en"', EXTEND), ("graph/rescoring/index.json", '"en"', TRANSCRIBE)],
)
def test_language_model_name_cannot_be_a_path(name, old, arguments, working_directory, get_error):
    Path("model", name).write_text(Path("model", name).read_text().replace(old, '"../../../marker"'))
    update_digests()
    assert f"{name} is not valid" in get_error(*arguments)


@pytest.mark.parametrize(
    ("name", "after", "skip", "new"),
    [
        ("am/tree", b"SE \4", 5, MAX_INT32_BYTES),
        ("am/tree", b"CE \4", 0, MAX_INT32_BYTES),
        ("am/tree", b"ContextDependency \4", 0, MAX_INT32_BYTES),
        ("am/final.mdl", b"<Topology> \4", 0, MAX_INT32_BYTES),
        ("am/final.mdl", b"<Triples> \4", 10, struct.pack("<i", -1)),
        ("am/final.mdl", b"<Triples> \4", 15, MAX_INT32_BYTES),
        ("am/final.mdl", b"<INV_VARS> FM \4", 0, MAX_INT32_BYTES),
        ("am/final.alimdl", b"<NUMPDFS> \4", 0, MAX_INT32_BYTES),
        ("am/final.alimdl", b"<MEANS_INVVARS> FM \4", 9, struct.pack("<f", float("nan"))),
        ("am/final.mat", b"FM \4", 0, MAX_INT32_BYTES),
        ("graph/HCLG.fst", b"\5\0\0\0", 0, b"other"),  # OpenFst would look for other-fst.so, and load it
        ("graph/HCLG.fst", b"standard", 16, MAX_INT32_BYTES),
        ("graph/HCLG.fst", b"standard", 24, MAX_INT32_BYTES),
        ("graph/HCLG.fst", b"standard", 44, MAX_INT32_BYTES),
        ("graph/HCLG.fst", b"standard", 48, MAX_INT32_BYTES),
        ("graph/phones/word_boundary.int", b"\n", 0, b"2000000000 nonword\n"),
        ("graph/compounds.json", b"[[", 0, b"0"),
    ],
)
def test_sizes_and_indices_that_kaldi_would_trust_are_checked(name, after, skip, new, working_directory, get_error):
    patch_model_file(name, after, new, skip)
    assert name in get_error(*TRANSCRIBE)


@pytest.mark.parametrize("column", ["target", "input", "output", "loop"])
def test_a_graph_that_would_crash_or_hang_the_decoder_is_rejected(column, working_directory, get_error):
    path = Path("model/graph/HCLG.fst")
    graph = parse_const_fst(path.read_bytes())
    changes = {"input": 0, "target": 0, "cost": -1} if column == "loop" else {column: 10**6}
    first_arc = np.arange(len(graph.source)) == 0
    columns = {name: np.where(first_arc, value, getattr(graph, name)) for name, value in changes.items()}
    save_const_fst(path, replace(graph, **columns))
    update_digests()
    assert "graph/HCLG.fst is not valid" in get_error(*TRANSCRIBE)


def test_graph_with_no_arcs_from_the_start_state_is_rejected(working_directory, get_error):
    path = Path("model/graph/HCLG.fst")
    graph = parse_const_fst(path.read_bytes())
    save_const_fst(path, replace(graph, final=np.append(graph.final, [0]), start=len(graph.final)))
    update_digests()
    assert "it accepts no speech" in get_error(*TRANSCRIBE)


@pytest.mark.parametrize("probability", ["0", "nan"])
def test_probability_that_would_hang_kaldi_is_rejected(probability, working_directory, get_error):
    path = Path("model/lexicon.tsv")
    path.write_text(path.read_text().replace("\t1.0\t", f"\t{probability}\t"))
    update_digests()
    assert "lexicon.tsv:2: a probability" in get_error(*ALIGN)


def test_a_file_that_changes_the_result_must_be_listed(working_directory, get_error):
    update_digests(lambda table: table["files"].pop("graph/compounds.json"))
    assert "graph/compounds.json is missing or has changed" in get_error(*TRANSCRIBE)


def test_a_bundles_member_is_checked_like_any_model(working_directory, get_error):
    shutil.copytree("bundle", "untrusted")
    update_digests(lambda table: table["files"].update({"../../../words.txt": ""}), "untrusted/codecs/gsm")
    update_digests(model="untrusted")
    assert "leads out" in get_error("extend", "untrusted", "--words", "words.txt", "-o", "new")
    assert "leads out" in get_error("transcribe", "untrusted", "city.flac", "--codec", "gsm")


def test_a_packs_regular_expressions_cannot_take_all_memory(working_directory, get_error):
    changes = f"{{ '' = '{'a' * 50}', 'a' = '{'b' * 900}', 'b' = '{'c' * 900}' }}"
    Path("model/packs/es/text.toml").write_text(f"[numbers]\nchanges = {changes}\n")
    Path("words.txt").write_text("777777777777\tes\n")
    assert "changes" in get_error(*EXTEND)


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("marker"),)


def build_malicious_npz(kind):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in ("symbols", "header", "kind"):
            with archive.open(f"{name}.npy", "w") as member:
                if kind == "pickle":
                    np.save(member, np.array([Marker()]), allow_pickle=True)
                elif kind == "header":
                    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
                    np.lib.format.write_array_header_1_0(member, header)
                else:
                    np.save(member, np.zeros(30_000_000, np.uint8))
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["pickle", "header", "bomb"])
def test_npz_cannot_run_code_or_exhaust_memory(kind, working_directory, get_error):
    content = build_malicious_npz(kind)
    for name in ("model/graph/rescoring/en.full.npz", "bad.npz"):
        Path(name).write_bytes(content)
    update_digests()
    with pytest.raises(ValueError, match={"pickle": "pickle", "header": "header", "bomb": "size"}[kind]):
        read_npz(Path("bad.npz"))
    assert "en.full.npz: this is not a saved n-gram model" in get_error(*EXTEND)
    assert "en.full.npz: this is not a saved n-gram model" in get_error(*TRANSCRIBE)
    assert "not a speaker profile" in get_error("transcribe", "bundle", "city.flac", "--profile", "bad.npz")
    assert "bad.npz" in get_error("vq", "encode", "bad.npz", "city.flac", "-o", "stream")
    assert not Path("marker").exists()


def test_a_profile_of_another_shape_is_rejected(working_directory, get_error):
    arrays = read_npz(Path("profile.npz"))
    np.savez("profile.npz", **arrays | {"means": arrays["means"][:, :3]})
    assert "profile" in get_error("transcribe", "bundle", "city.flac", "--profile", "profile.npz")


@pytest.mark.parametrize("name", ["am/tree", "am/final.mdl", "graph/HCLG.fst"])
def test_random_corruption_with_a_matching_digest_is_harmless_or_reported(name, working_directory):
    path, rng, rejected_count = Path("model", name), random.Random(name), 0
    original, manifest = path.read_bytes(), Manifest.load(Path("model"))
    for _ in range(40):
        offset = rng.randrange(min(len(original), 12_000))
        path.write_bytes(
            original[:offset] + rng.choice([MAX_INT32_BYTES, b"\xff" * 4, bytes(4)]) + original[offset + 4 :]
        )
        files = manifest.files | {name: hashlib.sha256(path.read_bytes()).hexdigest()}
        try:
            replace(manifest, files=files).verify_files(Path("model"), "am/", "graph/")
        except InputError as error:
            rejected_count += 1
            assert "am/" in str(error) or "graph/" in str(error)
    assert rejected_count >= 10
