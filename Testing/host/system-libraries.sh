#!/bin/sh
# What the test host needs on Linux: a virtual screen, software OpenGL, and Qt's own libraries.
set -eu
[ "$(uname)" = Linux ] || exit 0
packages="xvfb xauth libgl1 libgl1-mesa-dri libglx-mesa0 libegl1 libopengl0 libxkbcommon0 libdbus-1-3
libfontconfig1 libglib2.0-0 libxrender1 libxt6 fonts-dejavu-core"
if ! command -v dpkg-query >/dev/null; then
    command -v xvfb-run >/dev/null && exit 0
    echo "Install your system's equivalents of:" $packages >&2
    exit 1
fi
installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n')
missing=
for package in $packages; do
    echo "$installed" | grep -Eqx "installed $package(t64)?" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
if [ "$(id -u)" != 0 ]; then
    echo "The panel's tests need: sudo apt-get install$missing" >&2
    exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
