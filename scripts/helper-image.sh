#!/usr/bin/env bash
# Build the rehearsal lab's Debian 13 into .tools/images. Needs root.
#
#   root/                          what the stock genericcloud image holds, and no daemon of ours
#   helper.qcow2                   the same as a disk
#   vmlinuz, initrd.img, modules/  its kernel
#   mirror/                        a signed apt mirror of what a helper may install
#   ca.crt, ca.key                 the authority behind the lab's HTTPS, which the image trusts
source "$(dirname "$0")/common.sh"

images=$tools/images
root=$images/root
stock=(
    systemd systemd-sysv systemd-resolved systemd-timesyncd libpam-systemd dbus udev
    cloud-init netplan.io sudo openssh-server python3 ca-certificates openssl curl
    iproute2 iputils-ping tzdata e2fsprogs procps xz-utils linux-image-cloud-amd64
)
mirrored=(
    dnsmasq-base dnsmasq haproxy nginx-light nginx chrony keepalived ipxe qemu-guest-agent
    nfs-kernel-server docker-registry nftables htop git xorriso unattended-upgrades
    # Not for a helper. The tests unpack it, since Debian 12's is too old for OKD's configuration.
    prometheus-alertmanager
)

put() { install -D --mode=644 /dev/stdin "$root$1"; }

build_root() {
    mkdir -p "$images/mirror/pool/partial"
    mmdebstrap --quiet --mode=root --variant=apt --include="${stock[*]}" \
        --dpkgopt=force-unsafe-io --dpkgopt=force-confold \
        --dpkgopt='path-exclude=/usr/share/man/*' \
        --dpkgopt='path-exclude=/usr/share/locale/*' \
        --dpkgopt='path-exclude=/usr/share/doc/*/changelog*' \
        --essential-hook='mkdir -p "$1/etc/initramfs-tools" &&
            echo update_initramfs=no >"$1/etc/initramfs-tools/update-initramfs.conf"' \
        --customize-hook="APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get install -qq --download-only \
            -o Dir::Cache::Archives='$images/mirror/pool' ${mirrored[*]}" \
        trixie "$root"
}

index_mirror() (
    cd "$images/mirror"
    rm -rf pool/partial pool/lock
    mkdir -p dists/trixie/main/binary-amd64
    apt-ftparchive packages pool >dists/trixie/main/binary-amd64/Packages
    apt-ftparchive release dists/trixie \
        -o APT::FTPArchive::Release::Codename=trixie \
        -o APT::FTPArchive::Release::Components=main \
        -o APT::FTPArchive::Release::Architectures=amd64 >Release
    GNUPGHOME=$(mktemp -d)
    export GNUPGHOME
    trap 'gpgconf --kill all; rm -rf "$GNUPGHOME"' EXIT
    gpg --quiet --batch --passphrase '' --quick-generate-key "Rehearsal lab" ed25519 sign never
    gpg --export --armor | put /etc/apt/trusted.gpg.d/rehearsal-lab.asc
    gpg --clearsign <Release >dists/trixie/InRelease
    rm Release
)

make_authority() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
        -subj "/CN=Rehearsal lab" -addext keyUsage=critical,keyCertSign \
        -keyout "$images/ca.key" -out "$images/ca.crt" 2>/dev/null
    put /usr/local/share/ca-certificates/rehearsal-lab.crt <"$images/ca.crt"
    chroot "$root" update-ca-certificates >/dev/null
}

configure_root() {
    rm -f "$root"/etc/apt/sources.list "$root"/etc/ssh/ssh_host_*
    # As on the stock image, dpkg stops at a config file that was there before its package.
    sed -i /force-confold/d "$root/etc/dpkg/dpkg.cfg.d/99mmdebstrap"
    put /etc/apt/mirrors/debian.list <<<http://mirror.lab.example/debian
    put /etc/apt/sources.list.d/debian.sources <<EOF
Types: deb
URIs: mirror+file:///etc/apt/mirrors/debian.list
Suites: trixie
Components: main
EOF
    put /etc/apt/apt.conf.d/90lab <<<'Acquire::Languages "none"; Dpkg::Use-Pty "0";'
    # NoCloud alone asks no metadata address. An RSA host key takes an emulated CPU many seconds.
    put /etc/cloud/cloud.cfg.d/90_lab.cfg <<EOF
datasource_list: [NoCloud]
apt: {preserve_sources_list: true}
locale: false
ssh_genkeytypes: [ecdsa, ed25519]
growpart: {mode: "off"}
EOF
    put /etc/hostname <<<localhost
    put /etc/machine-id <<<uninitialized
    put /etc/fstab <<<'LABEL=root / ext4 rw,discard,errors=remount-ro 0 0'
    put /etc/default/locale <<<LANG=C.UTF-8
    ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
    # Timers would take the dpkg lock, or the CPU, at a random moment of a test.
    chroot "$root" systemctl --quiet mask systemd-firstboot.service apt-daily.timer \
        apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service
    chroot "$root" /usr/lib/systemd/systemd-update-done
}

export_kernel() {
    local release
    release=$(ls "$root/usr/lib/modules")
    cp "$root/boot/vmlinuz-$release" "$images/vmlinuz"
    cp -al "$root/usr/lib/modules" "$images/modules"
    # Only what mounts the root disk: the stock initramfs is slow to unpack under emulation.
    printf '%s\n' virtio_pci virtio_blk virtio_scsi sd_mod ext4 >>"$root/etc/initramfs-tools/modules"
    put /etc/initramfs-tools/conf.d/lab <<<$'MODULES=list\nRESUME=none'
    chroot "$root" mkinitramfs -o /boot/lab-initrd.img "$release" 2>/dev/null
    cp "$root/boot/lab-initrd.img" "$images/initrd.img"
}

pack_disk() (
    cd "$images"
    local kernel arguments='root=LABEL=root rw console=ttyS0 quiet mitigations=off fsck.mode=skip'
    kernel=$(basename root/boot/vmlinuz-*)
    printf '%s\n' 'set root=(hd0,1)' "linux /boot/$kernel $arguments" \
        'initrd /boot/lab-initrd.img' boot >grub.cfg
    grub-mkimage -O i386-pc -p /boot -c grub.cfg -o core.img biosdisk part_msdos ext2 linux
    {
        head -c 446 /usr/lib/grub/i386-pc/boot.img
        # One partition from 1 MiB on. Linux cuts it to the disk's size, so nothing need grow it.
        printf '\x80\0\0\0\x83\0\0\0\0\x08\0\0\0\0\0\x7f'
        head -c 48 /dev/zero
        printf '\x55\xaa'
        cat core.img
    } >helper.raw
    mke2fs -q -F -t ext4 -L root -E offset=$((1 << 20)),nodiscard -d root helper.raw 3G >/dev/null
    qemu-img convert -f raw -O qcow2 helper.raw helper.qcow2
    rm helper.raw grub.cfg core.img
)

is_current "$images/.stamp" "$0" && exit

say "Building the helper's Debian image"
rm -rf --one-file-system "$images"
build_root
index_mirror
make_authority
configure_root
export_kernel
pack_disk
mark_current "$images/.stamp" "$0"
