#!/usr/bin/env bash
# Builds everything and runs all tests. Arguments go to ctest, as in `./test.sh -R Spmm`.
set -euo pipefail
# shellcheck source=cmake/prepare.sh
source "$(dirname "$0")/cmake/prepare.sh"

with_tests=ON build_targets all
# The tests on real graphs are skipped if this folder is absent.
export TILEWRIGHT_DATA_DIR=${TILEWRIGHT_DATA_DIR:-$root/../shared/data}
exec ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
