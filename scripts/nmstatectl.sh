#!/usr/bin/env bash
# Build the real nmstatectl, which checks static network settings here and on the lab's helper.
source "$(dirname "$0")/common.sh"

version=2.2.62

[[ -x $tools/bin/nmstatectl && $("$tools/bin/nmstatectl" version 2>/dev/null) == *$version* ]] && exit

say "Building nmstatectl $version"
if ! has_current_rust; then
    conda_forge "$tools/rust" rust
    PATH=$tools/rust/bin:$PATH
fi

# Unoptimised because it builds several times faster; static so that any helper can run it.
CARGO_PROFILE_DEV_DEBUG=0 RUSTFLAGS="-C target-feature=+crt-static -C strip=symbols" \
    nice cargo install nmstatectl --quiet --version $version --debug --force --no-track \
    --no-default-features --features gen_conf --target x86_64-unknown-linux-gnu --root "$tools"
