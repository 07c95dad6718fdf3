#!/usr/bin/env bash
# Spelled names and numbers from 84 speakers.
set -euo pipefail
recipe_directory=$(dirname "$0")
corpus=${1:-${KALDIWRAP_TEST_DATA:+$KALDIWRAP_TEST_DATA/an4}}
[[ $corpus ]] || { echo "Usage: $0 AN4_DIR    (a clone of github.com/cmusphinx/an4)" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/prepare.py" "$corpus" "$recipe_directory/data"
kaldiwrap run "$recipe_directory/recipe.toml"
