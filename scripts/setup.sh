#!/usr/bin/env bash
# Get all that the tests and the rehearsal lab need. A step that is already done takes no time.
source "$(dirname "$0")/common.sh"
cd "$checkout"

scripts/packages.sh

steps=()
as_root scripts/helper-image.sh & steps+=($!)
scripts/venv.sh & steps+=($!)
# These take turns, because each may need conda's package cache.
(scripts/pulumi.sh && scripts/kubernetes.sh) & conda_steps=$!
if has_current_rust; then
    scripts/nmstatectl.sh & steps+=($!)
fi

failed=0
wait $conda_steps && { has_current_rust || scripts/nmstatectl.sh; } || failed=1
for step in "${steps[@]}"; do
    wait "$step" || failed=1
done
((!failed)) || die "set-up did not finish; fix what is reported above, and run it again"
