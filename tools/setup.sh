#!/usr/bin/env bash
# Source this to get kaldiwrap on the PATH, from a virtual environment in the checkout that is made on first use.
# Usage: source tools/setup.sh [EXTRAS]    for example: source tools/setup.sh test,lint

kaldiwrap_setup() {
  local root venv marker
  root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
  venv=${KALDIWRAP_VENV:-$root/.venv}
  marker="$venv/installed-${1:-base}"
  if grep -qsE '^version(_info)? = 3\.([0-9]|1[0-3])\.' "$venv/pyvenv.cfg"; then
    echo "kaldiwrap needs Python 3.14 or later, and $venv has an older one; delete that directory" >&2 && return 1
  fi
  if [[ ! -x $venv/bin/pip ]]; then
    local python interpreter=
    # 3.14 comes first, since pip would have to compile kaldialign for a later one.
    for python in ${PYTHON:-python3.14 python3 python3.15 python}; do
      if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null; then interpreter=$python && break; fi
    done
    [[ $interpreter ]] || { echo "kaldiwrap needs Python 3.14 or later; name one in PYTHON" >&2 && return 1; }
    echo "Making a virtual environment in $venv" >&2
    # Debian's Python cannot put pip into a new environment unless python3-venv is installed.
    "$interpreter" -m venv "$venv" >/dev/null 2>&1 ||
      { "$interpreter" -m venv --without-pip "$venv" && "$interpreter" -m pip --python "$venv/bin/python" install -q pip; } ||
      return
  fi
  if ! cmp -s "$root/pyproject.toml" "$marker"; then
    echo "Installing kaldiwrap and its dependencies" >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root${1:+[$1]}" >&2 || return
    cp "$root/pyproject.toml" "$marker"
  fi
  export PATH="$venv/bin:$PATH"
}
kaldiwrap_setup "$@"
