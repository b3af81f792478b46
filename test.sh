#!/usr/bin/env bash
# Builds everything and runs all tests. PYTHON names the interpreter. These run a part:
#   cpp ARGS       ctest, as in `./test.sh cpp -R Spmm`
#   python ARGS    pytest
#   sanitize ARGS  ctest under AddressSanitizer and UBSan, in a build of its own
#   arm ARGS       the language's tests for Arm, under qemu; ARGS are GoogleTest's
#   quick          after an edit to the compiler: the golden files, and random kernels against the interpreter
#   golden         rewrites the golden files
set -euo pipefail
# shellcheck source=cmake/prepare.sh
source "$(dirname "$0")/cmake/prepare.sh"

part=${1:-all}
if [[ $# -gt 0 && ! $part =~ ^(cpp|python|sanitize|arm|quick|golden)$ ]]; then
  echo "usage: ./test.sh [cpp CTEST_ARGS... | python PYTEST_ARGS... | sanitize CTEST_ARGS... | arm GTEST_ARGS... | quick | golden]" >&2
  exit 2
fi

# Tests run side by side, so a thread that spins takes its core from another test.
export OMP_WAIT_POLICY=passive
if [[ $part == quick || $part == golden ]]; then
  with_tests=ON build_targets tilewright_tests
  if [[ $part == golden ]]; then
    TILEWRIGHT_REWRITE_GOLDEN=1 exec "$build/tests/tilewright_tests" --gtest_brief=1 --gtest_filter='Golden.*'
  fi
  exec ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error \
    -R '^(Golden|NestProgram|Methods|Inspect)\.|^(RandomKernels|Dot|Control|Views)\..*/(cpu|host_cuda)$'
fi
if [[ $part == arm ]]; then
  build=$build/arm
  cmake_options=(--toolchain "$root/cmake/aarch64.cmake" -DTILEWRIGHT_BUILD_BENCHMARK=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-Og)
  install_arm_tools
  with_tests=ON build_targets tilewright_tests
  # The emulated program starts the cross compiler, which runs natively.
  TILEWRIGHT_CXX=aarch64-linux-gnu-g++ TILEWRIGHT_CACHE_DIR=$build/tests/cache exec qemu-aarch64 -L /usr/aarch64-linux-gnu \
    "$build/tests/tilewright_tests" --gtest_brief=1 --gtest_filter='*/cpu:*/cpu_baseline' "${@:2}"
fi
if [[ $part == sanitize ]]; then
  build=$build/sanitize
  cmake_options=(-DTILEWRIGHT_SANITIZE=ON -DTILEWRIGHT_BUILD_BENCHMARK=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-Og)
  # AddressSanitizer misses overruns by the masked stores and the gathers of wider targets.
  if [[ $(uname -m) == x86_64 ]]; then export TILEWRIGHT_CPU_TARGET=sse4; fi
  # g++ 12's leak checker can crash on the thread-local data of a loaded library, such as a simulated GPU kernel.
  export ASAN_OPTIONS=allocator_may_return_null=1:protect_shadow_gap=0:intercept_tls_get_addr=0
fi
if [[ $part != python ]]; then
  with_tests=ON build_targets all
  # The tests on real graphs are skipped if this folder is absent.
  export TILEWRIGHT_DATA_DIR=${TILEWRIGHT_DATA_DIR:-$root/../shared/data}
  ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}"
fi
if [[ $part == all || $part == python ]]; then
  build_python
  cd "$root"
  TILEWRIGHT_CACHE_DIR=$build/tests/cache "$python" -m pytest --numprocesses "$(nproc)" "${@:2}"
fi
