# What was released, fetched as a user would fetch it, works together.
set -eu
git -c advice.detachedHead=false clone --quiet --branch "$SWARMLEAD_PIN_FORECAST" \
    "$SWARMLEAD_REPO_FORECAST" released
cd released
grep -F "$SWARMLEAD_PIN_UNITS" units.pin
sh check.sh
