#!/bin/sh
# Installs the last commit as a user would, from a wheel and from a git URL, and rehearses with each.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export XDG_STATE_HOME="$scratch/state"

git clone --quiet "$checkout" source
"$checkout/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir wheels ./source
rm -rf source
for origin in wheels/*.whl "git+file://$checkout"; do
    rm -rf venv
    "$checkout/.venv/bin/python" -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check "$origin"
    venv/bin/swarmlead rehearse >output || { cat output; exit 1; }
    echo "$origin: $(grep 'The rehearsal passed' output)"
done
