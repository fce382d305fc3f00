# Shared by the set-up scripts. All that they make goes under .tools/ and .venv/.
set -euo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$checkout/.tools
mkdir -p "$tools/bin"
PATH=$PATH:/usr/sbin:/sbin

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

# Debian 12's own is too old for nmstatectl.
has_current_rust() { have cargo && (($(cargo --version | cut -d. -f2) >= 88)); }

as_root() {
    if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

# A stamp holds a digest of the files that a step was last made from.
digest() { cat "$@" | sha256sum; }
is_current() { [[ -f $1 && $(<"$1") == "$(digest "${@:2}")" ]]; }
mark_current() { digest "${@:2}" >"$1"; }

# conda_forge PREFIX PACKAGE...
conda_forge() {
    local client
    for client in micromamba mamba conda; do
        if have $client; then
            rm -rf "$1"
            $client create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >&2
            return
        fi
    done
    die "${*:2} come from conda-forge: install micromamba, mamba or conda, and run this again"
}

# Link single programs, so that a conda prefix's own Python and OpenSSL stay off PATH.
expose() { ln --symbolic --relative --force "$@" "$tools/bin/"; }
