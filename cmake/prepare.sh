# shellcheck shell=bash
# Sourced by the scripts at the root: installs what is missing, says so, and builds. Sets $root and $build.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${TILEWRIGHT_BUILD_DIR:-$root/build}
cmake_options=()  # for the first configuration of $build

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

# Highway is CMake's to find. Set with_tests=ON first for what the tests need too.
install_build_tools() {
  local missing=()
  has "${CXX:-c++}" || install_packages g++
  has cmake || missing+=(cmake)
  has ninja || has make || missing+=(ninja-build)
  if [[ ${with_tests:-OFF} == ON ]]; then
    has_header gmock/gmock.h || missing+=(libgtest-dev libgmock-dev)
    has_header zlib.h || missing+=(zlib1g-dev)
    has ccache || ! has apt-get || missing+=(ccache)
  fi
  install_packages "${missing[@]}"
}

# Formatting differs between versions, and those before 16 misread std::source_location.
clang=16

# Takes the names of its tools, and adds OpenMP.
install_clang() {
  local missing=() tool
  for tool; do has "$tool-$clang" || missing+=("$tool-$clang"); done
  compgen -G "/usr/lib/llvm-$clang/lib/clang/*/include/omp.h" >/dev/null || missing+=("libomp-$clang-dev")
  install_packages "${missing[@]}"
}

# A cross compiler and qemu. The libraries for Arm are only unpacked, into $build, so the system gets no second
# architecture.
install_arm_tools() {
  { has aarch64-linux-gnu-g++ && has qemu-aarch64; } || install_packages g++-aarch64-linux-gnu qemu-user
  [[ ! -d $build/libraries ]] || return 0
  local work=$build/packages package
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$work"
    -o "Dir::Cache=$work" -o Dir::State::Status=/dev/null)
  echo "Unpacking zlib and GoogleTest for Arm into $build/libraries" >&2
  mkdir -p "$work/partial"
  (cd "$work" && "${apt[@]}" update && "${apt[@]}" download zlib1g zlib1g-dev libgtest-dev libgmock-dev) >&2
  for package in "$work"/*.deb; do dpkg-deb --extract "$package" "$work/libraries"; done
  mv "$work/libraries" "$build"
  rm -rf "$work"
}

# Runs a command that builds in the folder $1. With ccache, the Python package takes the library's objects from the
# C++ build.
sharing_objects() {
  local settings=()
  if has ccache; then settings=(CMAKE_CXX_COMPILER_LAUNCHER=ccache "CCACHE_DIR=$build/ccache" "CCACHE_BASEDIR=$1"); fi
  env CXX="${CXX:-c++}" "${settings[@]}" "${@:2}" >&2
}

build_targets() {
  install_build_tools
  if [[ ! -f $build/cmake_install.cmake ]]; then
    local generator=()
    if has ninja && [[ ! -f $build/CMakeCache.txt ]]; then generator=(-G Ninja); fi
    sharing_objects "$build" cmake -S "$root" -B "$build" "${generator[@]}" -DBUILD_TESTING="${with_tests:-OFF}" "${cmake_options[@]}"
  elif [[ ${with_tests:-OFF} == ON ]]; then
    cmake -S "$root" -B "$build" -DBUILD_TESTING=ON >&2
  fi
  sharing_objects "$build" cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}

# Sets $python to $PYTHON if that has all it needs, and else to a virtual environment with python/requirements.txt and
# any further such files. Then it installs the package into the build folder, and puts that on the PYTHONPATH.
build_python() {
  install_build_tools
  python=${PYTHON:-python3}
  "$python" -c 'import sysconfig, os; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    install_packages python3-dev
  if ! "$python" -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
    nanobind pytest scikit_build_core torch torch_geometric tqdm xdist; then
    local venv=$root/.deps/venv file stamp
    for file in python/requirements.txt "$@"; do
      # The copy is made last, so an install that was cut short or is out of date is done again.
      stamp=$venv/${file//\//-}
      if cmp -s "$root/$file" "$stamp"; then continue; fi
      echo "Installing $file into $venv (several GB)." >&2
      "$python" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
      "$python" -m venv "$venv" >&2
      "$venv/bin/python" -m pip install --quiet --requirement "$root/$file" >&2
      cp "$root/$file" "$stamp"
    done
    python=$venv/bin/python
  fi
  echo "Building the Python package." >&2
  rm -rf "$build/site"
  sharing_objects "$build/python" "$python" -m pip install --quiet --no-deps --no-build-isolation \
    --config-settings "build-dir=$build/python" --target "$build/site" "$root"
  export PYTHONPATH=$build/site${PYTHONPATH:+:$PYTHONPATH}
}
