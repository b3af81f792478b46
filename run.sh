#!/usr/bin/env bash
# ./run.sh            spmm_atomic on a generated graph, on the best device present
# ./run.sh NAME ARGS  examples/NAME.cpp
set -euo pipefail
# shellcheck source=cmake/prepare.sh
source "$(dirname "$0")/cmake/prepare.sh"

name=spmm
if (($# > 0)) && [[ $1 != -* ]]; then
  name=$1
  shift
fi
if [[ $name == */* || ! -f $root/examples/$name.cpp ]]; then
  echo "There is no example '$name'. These exist:" >&2
  basename --suffix=.cpp "$root"/examples/*.cpp >&2
  exit 2
fi

build_targets "example_$name"
exec "$build/examples/$name" "$@"
