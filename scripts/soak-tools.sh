#!/usr/bin/env bash
# Build what only `make soak` uses into .tools/soak, and install rclone. Needs root.
#
#   node/  Debian 13 with containerd, runc and the CNI plugins. The kubelet comes by kubernetes.sh.
#   debs/  NetworkManager and firewalld with all that they need, for a machine that plays a libvirt host
source "$(dirname "$0")/common.sh"

if [[ ! -x $tools/bin/rclone ]]; then
    say "Installing rclone, whose S3 server is a team's shared backend"
    conda_forge "$tools/rclone" rclone=1.73
    expose "$tools/rclone/bin/rclone"
fi

soak=$tools/soak
installed=(containerd runc containernetworking-plugins busybox-static mount)
downloaded=(network-manager dnsmasq-base firewalld)

is_current "$soak/.stamp" "$0" && exit

say "Building the real worker's Debian image"
rm -rf --one-file-system "$soak"
mkdir -p "$soak/debs/partial"
mmdebstrap --quiet --mode=root --variant=essential --include="${installed[*]}" \
    --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --customize-hook="APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get install -qq --download-only \
        -o Dir::State::status=/dev/null -o Dir::Cache::Archives='$soak/debs' ${downloaded[*]}" \
    trixie "$soak/node"
rm -rf "$soak/debs/partial" "$soak/debs/lock"
mark_current "$soak/.stamp" "$0"
