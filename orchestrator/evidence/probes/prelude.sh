# Sourced before a test command, so that each runner that it starts reports to $SWARMLEAD_RESULTS.
PATH="$SWARMLEAD_RESULTS/bin:$PATH"
PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$SWARMLEAD_RESULTS"
NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--require \"$SWARMLEAD_RESULTS/preload.cjs\""
GOFLAGS="${GOFLAGS:-$(command -v go >/dev/null && go env GOFLAGS)} -v"
# pytest expands the variable. It is set only inside a test, whose own runs thus report elsewhere.
unset PYTEST_CURRENT_TEST
PYTEST_ADDOPTS="$PYTEST_ADDOPTS --continue-on-collection-errors --maxfail=0 -o junit_family=xunit1"
PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml=\"$SWARMLEAD_RESULTS/pytest\$PYTEST_CURRENT_TEST\""
export PATH PYTHONPATH NODE_OPTIONS GOFLAGS PYTEST_ADDOPTS
