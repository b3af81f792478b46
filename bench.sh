#!/usr/bin/env bash
# Times Tilewright beside its peers, and prints Markdown. `./bench.sh --help` lists the suites and options.
# PYTHON names the interpreter to use, or to make a virtual environment from if it lacks the peers.
# shellcheck disable=SC2154  # prepare.sh sets root and build
set -euo pipefail
# shellcheck source=/dev/null
source "$(dirname "$0")/cmake/prepare.sh"

# Standard output carries the report alone.
build_targets tilewright_bench tilewright_overheads >&2

python=${PYTHON:-python3}
if ! "$python" -c 'import torch, torch_geometric' 2>/dev/null; then
  venv=$root/.deps/bench-venv
  requirements=$root/bench/requirements.txt
  # The copy is made last, so an install that was cut short or is out of date is done again.
  if ! cmp -s "$requirements" "$venv/requirements.txt"; then
    echo "$python lacks torch or torch_geometric: installing the peers into $venv (several GB)." >&2
    "$python" -m venv "$venv" >&2
    "$venv/bin/python" -m pip install --requirement "$requirements" >&2
    cp "$requirements" "$venv/requirements.txt"
  fi
  python=$venv/bin/python
fi

PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} exec "$python" -m bench --build "$build" "$@"
