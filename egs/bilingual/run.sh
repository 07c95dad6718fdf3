#!/usr/bin/env bash
# English and Swedish in one model: language model combinations, and their language identification accuracy.
set -euo pipefail
recipe_directory=$(dirname "$0")
swedish=${1:-${KALDIWRAP_TEST_DATA:+$KALDIWRAP_TEST_DATA/prompts-sv}}
[[ $swedish ]] || { echo "Usage: $0 SWEDISH_PROMPTS_DIR [--prompts ENGLISH_DIR]" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/prepare.py" "$swedish" "$recipe_directory/data" "${@:2}"
kaldiwrap run "$recipe_directory/recipe.toml"
python "$recipe_directory/perplexity.py" "$recipe_directory/exp" "$recipe_directory/data" | tee "$recipe_directory/exp/perplexity.md"
