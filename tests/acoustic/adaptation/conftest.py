from types import SimpleNamespace

import numpy as np
import pytest

from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ScpIndex
from kaldiwrap.formats.binary import load_matrix
from kaldiwrap.runtime.process import build_command, run_pipeline


@pytest.fixture(scope="module")
def speaker(model, tmp_path_factory):
    """One training speaker's frames and alignment, as arrays and as Kaldi's tables with a single entry."""
    work_directory, directory = model.with_name("model.work"), tmp_path_factory.mktemp("speaker")
    stage_directory, store = work_directory / "am-lda", FeatureStore(work_directory / "features")
    index, gmm_hmm = ScpIndex.load(stage_directory / "ali.scp"), GmmHmm.load(stage_directory / "final.mdl")
    keys = next(iter(store.group_by_speaker(index).values()))
    transition_ids = np.concatenate([alignment for _, alignment in index.read_entries(keys)])
    frames = np.concatenate(
        [matrix for _, matrix in store.read_projected(keys, load_matrix(stage_directory / "final.mat"))]
    )
    ScpIndex.write_archive(directory / "feats", [("all", frames)])
    ScpIndex.write_archive(directory / "ali", [("all", transition_ids)])
    run_pipeline(build_command("ali-to-post", f"ark:{directory}/ali", f"ark:{directory}/post"))
    tables = {name: f"ark:{directory}/{name}" for name in ("feats", "ali", "post")}
    return SimpleNamespace(model=gmm_hmm, frames=frames, pdfs=gmm_hmm.pdf_of[transition_ids], **tables)
