#!/bin/sh
# Installs the last commit from a git URL, as a user would, and rehearses with it.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export XDG_STATE_HOME="$scratch/state"

"$checkout/.venv/bin/python" -m venv --without-pip venv
"$checkout/.venv/bin/pip" --python venv/bin/python install --quiet --disable-pip-version-check \
    --no-compile "git+file://$checkout"
venv/bin/swarmlead rehearse >output || { cat output; exit 1; }
grep 'The rehearsal passed' output
