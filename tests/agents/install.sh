#!/bin/sh
# Installs the pinned agent CLIs into the ignored folder .agents/.
set -eu

claude=@anthropic-ai/claude-code@2.1.358
codex=@openai/codex@0.177.3

prefix=$(cd "$(dirname "$0")/../.." && pwd)/.agents
stamp=$prefix/installed
if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$claude $codex" ]; then
    exit 0
fi
mkdir -p "$prefix"
npm install --prefix "$prefix" --no-save --no-package-lock --no-audit --no-fund \
    --loglevel=error "$claude" "$codex" >/dev/null
echo "$claude $codex" >"$stamp"
