#!/bin/sh
# Makes the three repositories in a new folder, each with a bare remote.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
mkdir "${1:?name a new folder}"
cd "$1"
for name in hub units forecast; do
    git init --quiet --bare --initial-branch=main "remotes/$name.git"
    cp -R "$example/$name" "$name"
    git -C "$name" init --quiet --initial-branch=main
    git -C "$name" add --all
    git -C "$name" -c user.name=swarmlead -c user.email=swarmlead@localhost \
        commit --quiet --message "Describe $name"
    git -C "$name" remote add origin "$PWD/remotes/$name.git"
    git -C "$name" push --quiet origin main
done
