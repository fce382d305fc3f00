#!/usr/bin/env bash
# Make .venv with the tested versions of every Python package, and this checkout in it.
source "$(dirname "$0")/common.sh"
cd "$checkout"

inputs=(requirements.txt requirements-dev.txt pyproject.toml)
is_current .venv/.stamp "${inputs[@]}" && exit

say "Installing Python packages"
[[ -x .venv/bin/pip ]] || python3 -m venv .venv
.venv/bin/pip install --quiet --requirement requirements-dev.txt
.venv/bin/pip install --quiet --no-deps --no-build-isolation --editable .
mark_current .venv/.stamp "${inputs[@]}"
