#!/bin/sh
# Installs the JavaScript test runners whose results are read, into the ignored folder .runners/.
set -eu

prefix=$(cd "$(dirname "$0")/../.." && pwd)/.runners
if [ ! -e "$prefix/installed" ]; then
    mkdir -p "$prefix"
    npm install --prefix "$prefix" --no-save --no-package-lock --no-audit --no-fund \
        --loglevel=error jest@30 mocha@11 vitest@3 >/dev/null
    touch "$prefix/installed"
fi
