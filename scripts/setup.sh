# shellcheck shell=bash
# Sourced by the other scripts: goes to the project's root, and installs, builds and sets up Python.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# With DEPTHSCOPE_SUFFIX, one clone can hold the builds of two toolchains.
BUILD=build${DEPTHSCOPE_SUFFIX:-}
VENV=.venv${DEPTHSCOPE_SUFFIX:-}

# ccache would miss under pip, since Python sets a locale where there is none.
export CCACHE_SLOPPINESS=locale
# Relative paths let two build folders share objects, and the depend mode saves preprocessing twice.
export CCACHE_BASEDIR=$PWD CCACHE_DEPEND=1

say() { printf '== %s\n' "$*" >&2; }

# built_with [FOLDER]: the TOOLCHAIN that made a build folder or a virtual environment.
built_with() { cat "${1:-$BUILD}/toolchain" 2>/dev/null || echo system; }

# CMake's defaults for a new folder; one that exists keeps its own.
prefer_fast_tools() {
  if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  if command -v ccache >/dev/null; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi
}

# shellcheck source=scripts/toolchain.sh
source scripts/toolchain.sh

# configure FOLDER [CMAKE OPTION...]
configure() {
  prefer_fast_tools
  # CMake remembers where it found each library.
  [[ $(built_with "$1") == "$TOOLCHAIN" ]] || rm -rf "$1/CMakeCache.txt" "$1/CMakeFiles"
  mkdir -p "$1"
  echo "$TOOLCHAIN" >"$1/toolchain"
  cmake -S . -B "$@" --log-level=WARNING >&2
}

# build FOLDER [TARGET]
build() {
  say "Building in $1/"
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${2:+--target "$2"} >&2
}

# set_up_python [EXTRA]: the virtual environment, with the package in analysis/ and what it needs.
set_up_python() {
  local stamp=$VENV/installed-${1:-package}.toml venv=(python3 -m venv) pip=(install --quiet)
  export DEPTHSCOPE_PYTHON=$PWD/$VENV/bin/python
  [[ $(built_with "$VENV") == "$TOOLCHAIN" ]] || venv+=(--clear)
  if [[ $(built_with "$VENV") == "$TOOLCHAIN" ]] && cmp -s pyproject.toml "$stamp" &&
    "$DEPTHSCOPE_PYTHON" -c 'import depthscope' 2>/dev/null; then
    return
  fi
  say "Setting up Python in $VENV/"
  # A conda environment has the package's needs already.
  [[ $TOOLCHAIN == system ]] || venv+=(--system-site-packages) pip+=(--no-build-isolation)
  "${venv[@]}" "$VENV"
  SKBUILD_WHEEL_CMAKE=false "$DEPTHSCOPE_PYTHON" -m pip "${pip[@]}" --disable-pip-version-check \
    --editable ".${1:+[$1]}" >&2
  echo "$TOOLCHAIN" >"$VENV/toolchain"
  cp pyproject.toml "$stamp"
}

# with_torch ARGUMENT...: a Python that has PyTorch for the CPU, this package and the built command.
with_torch() {
  make_conda_environment .conda-torch analysis/torch_tests/environment.yml
  DEPTHSCOPE_EXECUTABLE=$PWD/$BUILD/depthscope \
    PYTHONPATH=$PWD/analysis:$PWD/tests/reference:$PWD/examples \
    .conda-torch/bin/python "$@"
}
