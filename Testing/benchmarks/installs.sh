#!/bin/sh
# Installs into clean environments outside the checkout, and runs the demo in each.
# Usage: sh Testing/benchmarks/installs.sh PYTHON-3.12 [wheel|git|old]...
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
python=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
for kind in "$@"; do
    "$python" -m venv "$kind"
    pip="$kind/bin/python -m pip --quiet"
    case $kind in
    wheel) # with Slicer 5.12's versions
        $pip wheel --no-deps --wheel-dir wheels "git+file://$root"
        $pip install wheels/*.whl numpy==2.4.6 scipy==1.17.1 vtk==9.6.2 SimpleITK==2.5.5 pydicom==3.0.2 pillow==12.2.0
        ;;
    git) $pip install "git+file://$root" ;;
    old) $pip install "git+file://$root" torch==2.2.2 numpy==1.26.4 "numba<=0.62.1" ;; # Slicer's on macOS
    esac
    "$kind/bin/uscartilage" demo --out "$kind-output"
    rm -rf "$kind"
    echo "$kind: passed"
done
