#!/usr/bin/env bash
# Supervised adaptation to new speakers: batch, and online on clean and noisy speech.
set -euo pipefail
recipe_directory=$(dirname "$0")
data=${1:-${KALDIWRAP_TEST_DATA:-}}
[[ $data ]] || { echo "Usage: $0 DATA_DIR [--prompts DIR]    (with digits/digits.tsv and noise/)" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/../telephony/prepare.py" "$recipe_directory/data/prompts" "${@:2}"
python "$recipe_directory/prepare.py" "$data/digits/digits.tsv" "$data/noise" "$recipe_directory/data"
kaldiwrap run "$recipe_directory/recipe.toml" >/dev/null
python "$recipe_directory/compare.py" "$recipe_directory/exp" "$recipe_directory/data" | tee "$recipe_directory/exp/adaptation.md"
