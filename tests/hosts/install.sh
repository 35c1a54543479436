#!/bin/sh
# Installs Debian's PostgreSQL, PgBouncer, nftables and iproute2, unless they are there.
set -eu

PATH="$PATH:/usr/sbin:/sbin"
missing=
command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || missing=postgresql
command -v pgbouncer >/dev/null || missing="$missing pgbouncer"
command -v nft >/dev/null || missing="$missing nftables"
command -v ip >/dev/null || missing="$missing iproute2"
[ -n "$missing" ] || exit 0
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "These tests need: $missing. Install that, and run them again." >&2
    exit 1
fi
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=120 $missing >/dev/null
