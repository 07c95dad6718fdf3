#!/usr/bin/env bash
# One telephone model for English, Spanish and French, tested on unseen speakers from Common Voice.
set -euo pipefail
recipe_directory=$(dirname "$0")
[[ $# -ge 2 ]] || { echo "Usage: $0 DATA_DIR TEST_CLEAN_DIR [--prompts DIR]    (with commonvoice/)" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/../telephony/prepare.py" "$recipe_directory/data/prompts" "${@:3}"
python "$recipe_directory/prepare.py" "$1" "$2" "$recipe_directory/data"
kaldiwrap run "$recipe_directory/recipe.toml"
