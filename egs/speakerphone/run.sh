#!/usr/bin/env bash
# CDCN, HDA and MLLT against an unseen room impulse response and unseen noise.
set -euo pipefail
recipe_directory=$(dirname "$0")
data=${KALDIWRAP_TEST_DATA:-}
corpus=${1:-${data:+$data/an4}} room=${2:-${data:+$data/rooms/studio.flac}} noise=${3:-${data:+$data/noise/coffee-shop.flac}}
[[ $corpus && $room && $noise ]] || { echo "Usage: $0 AN4_DIR IMPULSE_RESPONSE NOISE" >&2 && exit 2; }
source "$recipe_directory/../../tools/setup.sh" ""
python "$recipe_directory/../an4/prepare.py" "$corpus" "$recipe_directory/data"
cat "$room" >"$recipe_directory/data/room"
cat "$noise" >"$recipe_directory/data/noise"
kaldiwrap run "$recipe_directory/recipe.toml"
kaldiwrap run "$recipe_directory/adapted.toml"
