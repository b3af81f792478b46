# shellcheck shell=bash
# Sourced by the scripts at the root: installs what is missing, says so, and builds. Sets $root and $build.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${TILEWRIGHT_BUILD_DIR:-$root/build}

has() { command -v "$1" >/dev/null; }
has_header() { echo "#include <$1>" | "${CXX:-c++}" -std=c++20 -E -x c++ - >/dev/null 2>&1; }

# Takes Debian's package names.
install_packages() {
  (($# > 0)) || return 0
  local elevate=()
  ((EUID == 0)) || elevate=(sudo)
  if ! has apt-get || { ((EUID != 0)) && ! has sudo; }; then
    echo "Please install these, or your system's equivalents, and run again: $*" >&2
    exit 1
  fi
  echo "Installing with apt-get: $*" >&2
  "${elevate[@]}" apt-get update -qq >&2
  "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Highway is CMake's to find. Set with_tests=ON first to build the tests too.
build_targets() {
  local missing=()
  has "${CXX:-c++}" || install_packages g++
  has cmake || missing+=(cmake)
  has ninja || has make || missing+=(ninja-build)
  has_header boost/hana/version.hpp || missing+=(libboost-dev)
  has_header zlib.h || missing+=(zlib1g-dev)
  if [[ ${with_tests:-OFF} == ON ]]; then
    has_header gmock/gmock.h || missing+=(libgtest-dev libgmock-dev)
  fi
  install_packages "${missing[@]}"

  if [[ ! -f $build/cmake_install.cmake ]]; then
    local generator=()
    if has ninja && [[ ! -f $build/CMakeCache.txt ]]; then generator=(-G Ninja); fi
    cmake -S "$root" -B "$build" "${generator[@]}" -DBUILD_TESTING="${with_tests:-OFF}" >&2
  elif [[ ${with_tests:-OFF} == ON ]]; then
    cmake -S "$root" -B "$build" -DBUILD_TESTING=ON >&2
  fi
  cmake --build "$build" --parallel "$(nproc)" --target "$@" >&2
}
