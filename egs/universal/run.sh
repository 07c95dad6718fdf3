#!/usr/bin/env bash
# One telephone model for English, Spanish and French, and for voices that it has not heard.
set -euo pipefail
here=$(dirname "$0")
[[ $# -ge 2 ]] || { echo "Usage: $0 DATA_DIR TEST_CLEAN_DIR [--prompts DIR]    (see README.md)" >&2 && exit 2; }
source "$here/../../tools/setup.sh" ""
python "$here/../telephony/prepare.py" "$here/data/prompts" "${@:3}"
python "$here/../an4/prepare.py" "$1/an4" "$here/data/an4"
python "$here/prepare.py" "$1" "$2" "$here/data"
kaldiwrap run "$here/recipe.toml"
