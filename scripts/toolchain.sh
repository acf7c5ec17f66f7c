# shellcheck shell=bash disable=SC2034 # setup.sh reads TOOLCHAIN
# Sourced by setup.sh: finds or installs a compiler and the libraries, from the system's packages or
# from conda-forge. DEPTHSCOPE_TOOLCHAIN=system or conda makes the choice for it.

# Debian's and Ubuntu's names. "a|b" is either. Where a version is too old, apt installs nothing.
BUILD_PACKAGES=(g++ "cmake (>= 3.22)" ninja-build ccache libboost-program-options-dev libeigen3-dev
  "libfmt-dev (>= 9)" libhdf5-dev "libhwy-dev (>= 1.0.3)" libtomlplusplus-dev
  nlohmann-json3-dev python3-venv)

is_installed() {
  local name names=${1%% *}
  for name in ${names//|/ }; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] && return
  done
  return 1
}

# On a cluster sudo exists but is not for everyone, and asking it for a password gets reported.
may_sudo() {
  command -v sudo >/dev/null || return 1
  id -nG | grep -qwE 'sudo|admin|wheel' || sudo -nl &>/dev/null
}

# install_packages PACKAGE...: with apt, those that are missing. Fails if that is not possible.
install_packages() {
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! may_sudo; }; then
    say "Without apt and root, these packages are not installed: ${missing[*]}"
    return 1
  fi
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "Some package lists are out of date; going on"
  "${as_root[@]}" apt-get satisfy -qq --no-install-recommends "${missing[@]}" >&2
}

# has_libraries [CMAKE PACKAGE...]: whether the programs on PATH can build depthscope as they are.
has_libraries() {
  local probe status=0
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || return 1
  probe=$(mktemp -d)
  prefer_fast_tools
  cmake -S cmake/probe -B "$probe" -DALSO="$(IFS=';' && echo "$*")" &>"$probe/log" || status=1
  grep -A3 'CMake Error' "$probe/log" >&2 || true
  rm -rf "$probe"
  return $status
}

# make_conda_environment FOLDER FILE: the environment that FILE describes, unless it is there.
make_conda_environment() {
  local folder=$PWD/$1 tool
  ! cmp -s "$2" "$folder/environment.yml" || return 0
  # Where these are shell functions, their programs are named in the variables.
  for tool in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}" ""; do
    ! command -v "$tool" >/dev/null || break
  done
  if [[ -z $tool ]]; then
    say "Some programs or libraries are missing or too old. conda-forge has them for any Linux,"
    say "without root: install Miniforge or micromamba, and run this again. It then makes the"
    say "environment of $2 by itself. See docs/installing.md."
    exit 1
  fi
  say "Making a conda-forge environment in $1/"
  rm -rf "$folder"
  # The answer yes is for the packages alone, and not for sending a report if conda fails.
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true CONDA_REPORT_ERRORS=false \
    "$tool" env create --quiet --prefix "$folder" --file "$2" >&2
  cp "$2" "$folder/environment.yml"
}

# use_conda_environment PREFIX
use_conda_environment() {
  TOOLCHAIN=$1
  export PATH=$1/bin:$PATH CMAKE_PREFIX_PATH=$1 CC=$1/bin/gcc CXX=$1/bin/g++
}

# choose_toolchain [--tests]: sets TOOLCHAIN to "system", or to a conda environment's prefix.
choose_toolchain() {
  local wanted=${DEPTHSCOPE_TOOLCHAIN:-} active=${CONDA_PREFIX:-} packages=() also=()
  TOOLCHAIN=system
  if [[ ! $wanted =~ ^(system|conda|)$ ]]; then
    say "DEPTHSCOPE_TOOLCHAIN is '$wanted', but must be system or conda"
    exit 2
  fi
  if [[ $wanted != system && -x $active/bin/g++ && -d $active/include/hwy && -n $active ]]; then
    use_conda_environment "$active"
    return
  fi
  # A clone that has needed conda-forge once stays with it.
  if [[ $wanted == system || (-z $wanted && $(built_with) != "$PWD/.conda") ]]; then
    [[ ${1:-} != --tests ]] || packages=("libcatch2-dev|catch2") also=(Catch2)
    install_packages "${BUILD_PACKAGES[@]}" "${packages[@]}" || true
    if has_libraries "${also[@]}" || [[ $wanted == system ]]; then return; fi
  fi
  make_conda_environment .conda environment.yml
  use_conda_environment "$PWD/.conda"
}
