#!/bin/sh
# Stands first on PATH under the names of Cargo and Python tools, and then starts the real program.
own="${0%/*}:"
PATH="${PATH%%"$own"*}${PATH#*"$own"}"

# Succeeds if the command names no targets, and builds each selected file under its own name.
can_narrow() (
    case " $* " in
    *" --lib "* | *" --doc "* | *" --test"[\ =]* | *" --bin"* | *" --example"* | *" --bench"*)
        return 1 ;;
    esac
    # A package or a set of features may not have these tests.
    built=$(cargo test --no-run $targets "$@" 2>&1) || return 1
    for name in $names; do
        case "$built" in *" tests/$name.rs ("*) ;; *) return 1 ;; esac
    done
)

# Replaces this process if Cargo can run the selected tests alone.
narrow_cargo() {
    names=$(cat "${0%/bin/*}/cargo-tests")
    targets=$(printf ' --test %s' $names)
    shift
    for word; do
        shift
        case "$word" in --all-targets | --tests | --no-fail-fast) ;; *) set -- "$@" "$word" ;; esac
    done
    can_narrow "$@" && exec cargo test --no-fail-fast $targets "$@"
}

[ "${0##*/} $1" = "cargo test" ] && [ -e "${0%/bin/*}/cargo-tests" ] && narrow_cargo "$@"
case "${0##*/} $* " in
*" --no-fail-fast "*) ;;
# Cargo would run no further test program after one has failed.
"cargo test "*) shift && set -- test --no-fail-fast "$@" ;;
# A recipe may have replaced the search path, and the probe with it.
python* | pytest* | uv*) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}${0%/bin/*}" ;;
esac
exec "${0##*/}" "$@"
