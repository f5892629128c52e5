#!/usr/bin/env bash
# Sets up .venv beside this script if needed, then runs `groklab "$@"`, or the tests for `test`.
set -euo pipefail

# The checkout's real path, by whichever symbolic links it was reached.
script=$0
while [[ -L $script ]]; do
    target=$(readlink -- "$script")
    [[ $target == /* ]] && script=$target || script=$(dirname -- "$script")/$target
done
root=$(CDPATH='' cd -P -- "$(dirname -- "$script")" && pwd)
venv=$root/.venv
python=$venv/bin/python

# Status 1 would say that a check disagrees.
trap 'echo "error: could not set up $venv. The cause is above." >&2; exit 2' ERR
trap 'exit 130' INT

# The stamp is written last, so an interrupted install is done again. So is a moved checkout's.
wanted=$({ echo "$root"; cat "$root/requirements.txt" "$root/pyproject.toml"; } | cksum)
is_installed() { [[ -x $python && $(cat "$venv/installed" 2>/dev/null) == "$wanted" ]]; }

if ! is_installed; then
    base=${PYTHON:-python3}
    if ! command -v "$base" >/dev/null; then
        echo "error: there is no $base. Install Python 3.11 to 3.14, or set PYTHON to one." >&2
        exit 2
    fi
    # Without that variable, macOS tells some builds of Python that it is version 10.16.
    SYSTEM_VERSION_COMPAT=0 "$base" "$root/preflight.py" || exit 2
    echo "Installing into $venv (once)" >&2
    # A second command waits here until the first closes the file, or dies. macOS has no flock
    # command, so Python takes the lock. A filesystem with no locks must still install.
    exec 9>>"$root/.venv.lock"
    "$base" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' &>/dev/null || true
    if ! is_installed; then
        "$base" -m venv --clear "$venv" >&2
        install=("$python" -m pip install --quiet --no-input --no-user)
        "${install[@]}" -r "$root/requirements.txt" >&2
        "${install[@]}" --no-deps --no-build-isolation -e "$root" >&2
        echo "$wanted" > "$venv/installed"
    fi
    exec 9>&-
fi

if [[ ${1:-} == test ]]; then
    shift
    cd "$root"
    # One process for each core. A second thread in any of them would only get in the others' way.
    export OMP_NUM_THREADS=1
    exec "$python" -m pytest -n auto --dist loadfile --no-loadscope-reorder "$@"
fi
exec "$python" -P -m groklab "$@"
