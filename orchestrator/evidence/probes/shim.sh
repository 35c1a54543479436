#!/bin/sh
# Stands first on PATH under the names of Cargo and Python, and then starts the real program.
own="${0%/*}:"
PATH="${PATH%%"$own"*}${PATH#*"$own"}"
case "${0##*/} $* " in
*" --no-fail-fast "*) ;;
# Cargo would run no further test program after one has failed.
"cargo test "*) shift && set -- test --no-fail-fast "$@" ;;
# A recipe may have replaced the search path, and the probe with it.
python*) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}${0%/bin/*}" ;;
esac
exec "${0##*/}" "$@"
