#!/usr/bin/env bash
# English, Spanish and French telephone prompts in one model. Arguments go to prepare.py (try --help).
set -euo pipefail
recipe_directory=$(dirname "$0")
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/prepare.py" "$recipe_directory/data" "$@"
kaldiwrap run "$recipe_directory/recipe.toml"
