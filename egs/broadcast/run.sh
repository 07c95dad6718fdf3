#!/usr/bin/env bash
# Gaussians per state, and the stages of decoding: search, rescoring, MLLR, and both again.
set -euo pipefail
recipe_directory=$(dirname "$0")
[[ $# == 2 ]] || { echo "Usage: $0 TEST_CLEAN_DIR TEXT_FILE_OR_ELTEC_DIR" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/../librispeech/prepare.py" "$1" "$2" "$recipe_directory/data/whole"
python "$recipe_directory/prepare.py" "$recipe_directory/data/whole" "$recipe_directory/data"
kaldiwrap run "$recipe_directory/recipe.toml"
python "$recipe_directory/stages.py" "$recipe_directory/exp/gaussians-8" "$recipe_directory/data/test.tsv" | tee "$recipe_directory/exp/stages.md"
