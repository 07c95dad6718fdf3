"""A Kaldi model or alignment directory, and the feature pipeline that its option files describe."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.decoding.graph import require_same_phones
from kaldiwrap.errors import InputError
from kaldiwrap.features.front_end import WIDEBAND_RATE, FrontEnd
from kaldiwrap.features.kaldi_compatible import KaldiFeatureOptions
from kaldiwrap.formats.binary import Floats, load_matrix, save_matrix
from kaldiwrap.formats.options import parse_option_value, parse_options, read_options, write_options
from kaldiwrap.formats.suggestions import format_suggestion
from kaldiwrap.steps.directories import require_files

_OPTION_FILES = ("cmvn_opts", "splice_opts", "delta_opts")
MODEL_FILES = ("final.mdl", "final.alimdl", "final.mat", "final.occs", "full.mat", "tree", *_OPTION_FILES)
_MAX_CONTEXT_FRAMES = 50
_SPLICE_MINIMUMS = {"left_context": 0, "right_context": 0}
_DELTA_MINIMUMS = {"delta_order": 0, "delta_window": 1}


@dataclass(frozen=True)
class FeaturePipeline:
    """From `feats.scp` to a model's features: `apply-cmvn`, then either splicing and LDA, or deltas."""

    cmvn: Mapping[str, str] = field(default_factory=dict)
    splice: Mapping[str, int] | None = None
    deltas: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, cmvn: str = "", splice: str | None = None, deltas: str = "") -> FeaturePipeline:
        """Parse the values of a script's `--cmvn-opts`, `--splice-opts` and `--delta-opts`."""

        def parse_integers(text: str, flag: str, minimums: Mapping[str, int]) -> dict[str, int]:
            return _parse_integer_options(parse_options(text, flag), minimums, flag)

        return cls(
            parse_options(cmvn, "--cmvn-opts"),
            None if splice is None else parse_integers(splice, "--splice-opts", _SPLICE_MINIMUMS),
            parse_integers(deltas, "--delta-opts", _DELTA_MINIMUMS),
        )

    @property
    def kaldi_options(self) -> KaldiFeatureOptions:
        """Without CMVN, which `apply-cmvn` has already applied."""
        options = replace(KaldiFeatureOptions(norm_means=False), **self.deltas, **self.splice or {})  # type: ignore[arg-type]
        # Unused options must not widen the splicing context.
        unused = ("left_context", "right_context") if self.splice is None else ("delta_order",)
        return replace(options, **dict.fromkeys(unused, 0))  # type: ignore[arg-type]

    @property
    def context_frames(self) -> int:
        options = self.kaldi_options
        return max(options.left_context, options.right_context, options.delta_order * options.delta_window)

    def build_front_end(self, feature_dim: int, min_context: int = 0) -> FrontEnd:
        """Return a front end that only splices, with at least `min_context` frames on each side."""
        context = max(min_context, self.context_frames)
        return FrontEnd(WIDEBAND_RATE, cepstra=feature_dim, context=context, stock=self.kaldi_options)

    def save(self, directory: Path) -> None:
        write_options(directory / "cmvn_opts", **self.cmvn)
        if self.splice is None:
            write_options(directory / "delta_opts", **self.deltas)
        else:
            write_options(directory / "splice_opts", **self.splice)


def _parse_integer_options(
    options: Mapping[str, str], minimums: Mapping[str, int], source: Path | str
) -> dict[str, int]:
    values = {}
    for name, text in options.items():
        flag, supported_flags = f"--{name.replace('_', '-')}", (f"--{option.replace('_', '-')}" for option in minimums)
        if name not in minimums:
            raise InputError(f"{flag} is not supported here; {format_suggestion(flag, supported_flags)}", source)
        values[name] = parse_option_value(name, text, int, source)
        if not minimums[name] <= values[name] <= _MAX_CONTEXT_FRAMES:
            raise InputError(f"{flag} must be from {minimums[name]} to {_MAX_CONTEXT_FRAMES}, not {text}", source)
    return values


class ModelDir:
    """As in Kaldi, features are spliced if there is a `final.mat`, else deltas. `model_path` replaces `final.mdl`."""

    def __init__(self, directory: Path, model_path: Path | None = None) -> None:
        self.directory = require_files(directory, "model", "tree", *([] if model_path else ["final.mdl"]))
        self.model_path = (model_path or self.directory / "final.mdl").absolute()
        alignment_model_path = self.directory / "final.alimdl"
        self.alignment_model_path = alignment_model_path if alignment_model_path.exists() else None
        is_spliced = (self.directory / "final.mat").exists()
        cmvn = _read_optional_options(self.directory / "cmvn_opts")
        path = self.directory / ("splice_opts" if is_spliced else "delta_opts")
        minimums = _SPLICE_MINIMUMS if is_spliced else _DELTA_MINIMUMS
        options = _parse_integer_options(_read_optional_options(path), minimums, path)
        self.pipeline = FeaturePipeline(cmvn, splice=options) if is_spliced else FeaturePipeline(cmvn, deltas=options)

    def require_phones_of(self, directory: Path) -> None:
        """Compare phone tables, if both exist: old experiments have no `phones.txt`."""
        if all((parent / "phones.txt").exists() for parent in (directory, self.directory)):
            require_same_phones(directory, self.directory)

    def compute_feature_transform(self, feature_dim: int, source: Path, min_context: int = 0) -> Floats:
        """Return the matrix from the front end's spliced frames to the model's features. Errors name `source`."""
        is_spliced = self.pipeline.splice is not None
        basis = self.pipeline.build_front_end(feature_dim, min_context).build_lda_input_matrix(is_spliced)
        model_dim = GmmHmm.load(self.model_path).gmm.feature_dim
        matrix = load_matrix(self.directory / "final.mat") if is_spliced else np.eye(model_dim)
        if len(matrix) != model_dim:
            raise InputError(f"has {len(matrix)} rows, expected {model_dim}", self.directory / "final.mat")
        if matrix.shape[1] != len(basis):
            operation = "spliced" if is_spliced else "with deltas"
            message = f"its frames have {feature_dim} values, or {len(basis)} {operation}"
            advice = "make them with the options that it was trained with"
            if (self.directory.parent / "model.json").exists():
                advice = f"write them with `kaldiwrap features model {self.directory.parent} DATA`"
            raise InputError(f"{message}, and the model in {self.directory} needs {matrix.shape[1]}; {advice}", source)
        return np.asarray(matrix @ basis, np.float32)

    def write_am_directory(self, directory: Path, feature_transform: Floats, with_alignment_model: bool = True) -> Path:
        """Create `directory` with the layout of a kaldiwrap `am/`, whose `final.mat` is the whole feature transform."""
        directory.mkdir()
        shutil.copyfile(self.model_path, directory / "final.mdl")
        shutil.copyfile(self.directory / "tree", directory / "tree")
        if with_alignment_model and self.alignment_model_path:
            shutil.copyfile(self.alignment_model_path, directory / "final.alimdl")
        save_matrix(directory / "final.mat", feature_transform)
        return directory

    def copy_to(self, directory: Path, *excluded_names: str) -> None:
        for name in MODEL_FILES:
            if name not in excluded_names and (self.directory / name).exists():
                shutil.copyfile(self.directory / name, directory / name)


def _read_optional_options(path: Path) -> dict[str, str]:
    return read_options(path) if path.exists() else {}
