#!/usr/bin/env bash
# Put a Pulumi CLI at .tools/bin/pulumi: the one on PATH, else the official one, else conda-forge's.
source "$(dirname "$0")/common.sh"

[[ -x $tools/bin/pulumi ]] && exit

install_official() {
    local installer
    installer=$(curl --fail --silent --location --connect-timeout 5 https://get.pulumi.com) &&
        sh -s -- --install-root "$tools/pulumi" --no-edit-path <<<"$installer"
}

if have pulumi; then
    folder=$(dirname "$(realpath "$(command -v pulumi)")")
else
    say "Installing Pulumi"
    install_official || conda_forge "$tools/pulumi" pulumi-core pulumi-sdk-python
    folder=$tools/pulumi/bin
fi
expose "$folder"/pulumi*
