#!/bin/sh
# Runs the tests that use the real agent CLIs, in a network namespace that has only loopback.
set -eu

cd "$(dirname "$0")/../.."
if [ "$(id -u)" = 0 ] && unshare --net true 2>/dev/null; then
    isolate="unshare --net"
    as_caller=
elif unshare --map-root-user --net true 2>/dev/null; then
    isolate="unshare --map-root-user --net"
    # Root only to bring loopback up: Codex keeps a folder in /tmp per user id, and checks its owner.
    as_caller="unshare --map-user=$(id -u) --map-group=$(id -g)"
else
    echo "run.sh: cannot make a network namespace; it needs Linux, and root or user namespaces" >&2
    exit 2
fi
# The second address, one reserved for examples, stands for the internet.
network='PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && ip address add 198.51.100.7/32 dev lo'
exec $isolate sh -c "($network)"' && exec "$@"' sh \
    $as_caller .venv/bin/pytest -m agents "$@"
