#!/usr/bin/env bash
# Read English with a large language model, and comparisons of ways to build that model.
set -euo pipefail
recipe_directory=$(dirname "$0")
[[ $# == 2 ]] || { echo "Usage: $0 TEST_CLEAN_DIR TEXT_FILE_OR_ELTEC_DIR" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/prepare.py" "$1" "$2" "$recipe_directory/data"
kaldiwrap run "$recipe_directory/recipe.toml"
python "$recipe_directory/smoothing.py" "$recipe_directory/exp/words" "$recipe_directory/data" | tee "$recipe_directory/exp/smoothing.md"
