#!/usr/bin/env bash
# Install the Debian packages that the tests use, without starting any of their daemons.
source "$(dirname "$0")/common.sh"

packages=(
    # To set up.
    ca-certificates curl gcc libc6-dev python3-venv mmdebstrap debian-archive-keyring apt-utils
    gpg gpg-agent grub-common grub-pc-bin
    # The rehearsal lab.
    iproute2 nftables procps util-linux e2fsprogs openssl openssh-client openssh-server
    qemu-system-x86 qemu-utils ovmf ipxe-qemu genisoimage xorriso iputils-ping busybox-static
    libvirt-daemon libvirt-daemon-driver-qemu libvirt-daemon-system libvirt-clients iptables
    # The real daemons and checkers that rendered files must satisfy.
    bind9-utils chrony dnsmasq-base docker-registry haproxy ignition keepalived nginx-light skopeo
    bind9 ldap-utils lego pebble slapd
)

have apt-get || die "the rehearsal lab needs Debian or Ubuntu, with these packages: ${packages[*]}"

missing=()
for package in "${packages[@]}"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
done
((${#missing[@]})) || exit 0

say "Installing ${missing[*]}"
# Debian asks this file before it starts a newly installed daemon.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
    trap 'as_root rm $policy' EXIT
    as_root install /dev/stdin $policy <<<$'#!/bin/sh\nexit 101'
fi
as_root apt-get update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io "${missing[@]}" >/dev/null

# Nor may the next boot start a server that was installed only to be tested against.
declare -A units=(
    [docker-registry]=docker-registry [haproxy]=haproxy [keepalived]=keepalived
    [nginx-light]=nginx [openssh-server]=ssh
)
for package in "${missing[@]}"; do
    if [[ -d /run/systemd/system && -v units[$package] ]]; then
        as_root systemctl --quiet disable "${units[$package]}"
    fi
done
