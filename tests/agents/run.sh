#!/bin/sh
# Runs the tests that use the real agent CLIs, in a network namespace that has only loopback.
set -eu

cd "$(dirname "$0")/../.."
if [ "$(id -u)" = 0 ] && unshare --net true 2>/dev/null; then
    isolate="unshare --net"
elif unshare --map-root-user --net true 2>/dev/null; then
    isolate="unshare --map-root-user --net"
else
    echo "run.sh: cannot make a network namespace; it needs Linux, and root or user namespaces" >&2
    exit 2
fi
exec $isolate env PATH="$PATH:/usr/sbin:/sbin" \
    sh -c 'ip link set lo up && exec .venv/bin/pytest -m agents "$@"' sh "$@"
