#!/usr/bin/env bash
# Phonetically tied mixtures and genones for English and Swedish, with shared or separate codebooks.
set -euo pipefail
recipe_directory=$(dirname "$0")
swedish=${1:-${KALDIWRAP_TEST_DATA:+$KALDIWRAP_TEST_DATA/prompts-sv}}
[[ $swedish ]] || { echo "Usage: $0 SWEDISH_PROMPTS_DIR [--prompts ENGLISH_DIR]" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/../bilingual/prepare.py" "$swedish" "$recipe_directory/data" "${@:2}"
kaldiwrap run "$recipe_directory/recipe.toml"
