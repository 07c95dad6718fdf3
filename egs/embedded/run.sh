#!/usr/bin/env bash
# Isolated commands with small shared models, in trained and untrained languages.
set -euo pipefail
recipe_directory=$(dirname "$0")
[[ $# -ge 2 ]] || { echo "Usage: $0 DATA_DIR TEST_CLEAN_DIR [--prompts DIR]    (see README.md)" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/../an4/prepare.py" "$1/an4" "$recipe_directory/data/an4"
python "$recipe_directory/prepare.py" "$1" "$2" "$recipe_directory/data" "${@:3}"
kaldiwrap run "$recipe_directory/recipe.toml" >/dev/null
python "$recipe_directory/tables.py" "$recipe_directory/exp" | tee "$recipe_directory/exp/tables.md"
