"""Read `L.fst` and `G.fst` of any OpenFst type."""

from pathlib import Path

from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.formats.fst import Fst, parse_const_fst
from kaldiwrap.runtime.process import build_command, run_pipeline


def read_fst(path: Path) -> Fst:
    try:
        return parse_const_fst(run_pipeline(build_command("fstconvert", "--fst_type=const", path)), skip_symbols=True)
    except ToolError as error:
        raise error.to_input_error("is not a valid FST", path) from error
    except ValueError as error:
        raise InputError("its arcs are not of the standard type", path) from error
