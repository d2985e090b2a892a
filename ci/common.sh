# shellcheck shell=bash
# Shared by the scripts in this folder: a venv, a scratch folder, and building and testing a wheel.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${ORBOOST_VENV:-$root/.venv}
python=$venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
[ -x "$python" ] || "${PYTHON:-python3}" -m venv "$venv"

install() {
    "$python" -m pip install --quiet --disable-pip-version-check "$@"
}

# Builds the sdist, and from it the wheel, whose path it leaves in $wheel.
build_wheel() {
    install build
    "$python" -m build --outdir "$scratch/dist" "$root" > "$scratch/build.log" 2>&1 ||
        { cat "$scratch/build.log"; exit 1; }
    wheel=$(echo "$scratch"/dist/*.whl)
}

# install_wheel [EXTRAS]: replaces any orboost in the venv with $wheel.
install_wheel() {
    install --force-reinstall --no-deps "$wheel"
    install "$wheel${1:+[$1]}"
}

# Runs the tests from outside the checkout, so that they import the installed wheel.
run_tests() {
    (cd "$scratch" && "$python" "$root/ci/check_wheel.py" &&
        "$python" -m pytest -p no:cacheprovider "$root/tests" "$@")
}

# conda_python NAME PLATFORM: puts conda-forge's CPython for a platform in build/platforms/NAME.
conda_python() {
    [ -d "$root/build/platforms/$1" ] ||
        micromamba create --quiet --yes --prefix "$root/build/platforms/$1" --platform "$2" \
            --channel conda-forge python=3.11
}

# cross_wheels FOLDER [TAG ...]: builds and checks wheels for other platforms.
cross_wheels() {
    install --upgrade abi3info build Cython lief setuptools wheel ziglang
    [[ ${2:-win} != win* ]] || conda_python windows win-64
    "$python" "$root/ci/cross_wheel.py" "$@" --windows-include "$root/build/platforms/windows/include"
}
