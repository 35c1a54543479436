set -eu
read -r version repository < units.pin
pinned=$(mktemp -d)
trap 'rm -rf "$pinned"' EXIT
git -c advice.detachedHead=false clone --quiet --branch "$version" "$repository" "$pinned"
test "$(PYTHONPATH=$pinned python3 forecast.py)" = "68 F"
