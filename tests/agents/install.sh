#!/bin/sh
# Installs the pinned agent CLIs into the ignored folder .agents/, and from Debian what Claude
# Code's sandbox needs.
set -eu

clis="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0"
clis="$clis opencode-ai@1.19.5 @github/copilot@1.0.102"

missing=
command -v bwrap >/dev/null || missing=bubblewrap
command -v socat >/dev/null || missing="$missing socat"
if [ -n "$missing" ]; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "These tests need: $missing. Install that, and run them again." >&2
        exit 1
    fi
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 $missing >/dev/null
fi

prefix=$(cd "$(dirname "$0")/../.." && pwd)/.agents
stamp=$prefix/installed
if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$clis" ]; then
    exit 0
fi
mkdir -p "$prefix"
npm install --prefix "$prefix" --no-save --no-package-lock --no-audit --no-fund \
    --loglevel=error $clis >/dev/null
echo "$clis" >"$stamp"
