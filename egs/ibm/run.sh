#!/usr/bin/env bash
# One, two and three languages in a model; Gaussians by state quality; cleanup of incorrect transcripts.
# Arguments, such as --prompts DIR, go to the telephony recipe's prepare.py.
set -euo pipefail
recipe_directory=$(dirname "$0")
source "$recipe_directory/../../tools/setup.sh" ""
for code in en es fr; do
  python "$recipe_directory/../telephony/prepare.py" "$recipe_directory/data/$code" --languages "$code" "$@"
done
python "$recipe_directory/prepare.py" "$recipe_directory/data"
kaldiwrap run "$recipe_directory/recipe.toml" >/dev/null
python "$recipe_directory/tables.py" "$recipe_directory" | tee "$recipe_directory/exp/tables.md"
