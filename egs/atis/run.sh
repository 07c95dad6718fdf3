#!/usr/bin/env bash
# A class language model against a word model, on air-travel queries. There is no audio.
set -euo pipefail
recipe_directory=$(dirname "$0")
corpus=${1:-${KALDIWRAP_TEST_DATA:+$KALDIWRAP_TEST_DATA/atis}}
[[ $corpus ]] || { echo "Usage: $0 ATIS_DIR    (a clone of UD_English-Atis)" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/prepare.py" "$corpus" "$recipe_directory/data"
python "$recipe_directory/compare.py" "$recipe_directory/classes.toml" "$recipe_directory/data"
