#!/bin/sh
# boot.sh ROOT KUBELET FILES: become the init of a worker. SIGUSR1 restarts its kubelet.
# Runs as PID 1 of fresh namespaces. ROOT stays unchanged. FILES is the node's own folder, in which
# boot/ holds this boot's settings, and var/ and home/ what lasts.
set -eu
[ $$ = 1 ] || { echo "this must run in namespaces of its own" >&2; exit 1; }
files=$3

mount -t tmpfs tmpfs "$files/mnt"
cd "$files/mnt"
mkdir upper work merged
mount -t overlay -o "lowerdir=$1,upperdir=upper,workdir=work" overlay merged
cd merged
cp -r --remove-destination "$files/boot/." .
: >usr/bin/kubelet
mount --bind -o ro "$2" usr/bin/kubelet
# containerd's own overlays cannot lie on another.
for folder in var/lib/kubelet var/lib/containerd home/core; do
    mkdir -p "$files/$folder" $folder
    mount --bind "$files/$folder" $folder
done

# A kubelet rewrites sysctls that are the whole machine's, kernel.panic among them. So all but the
# network's are read-only, and files stand over those that it wants.
mount -t proc proc proc
mount --bind proc/sys/net proc/sys/net
for path in proc/sys proc/sysrq-trigger proc/irq proc/bus proc/fs; do
    [ ! -e $path ] || { mount --rbind $path $path && mount -o remount,bind,ro $path; }
done
[ ! -w proc/sys/kernel/panic ] || { echo "/proc/sys is still writable" >&2; exit 1; }
for path in $(cd shown/proc && find sys -type f); do
    mount --bind -o ro "shown/proc/$path" "proc/$path"
done

# The VM's SMBIOS UUID needs a folder that this machine may not have.
mount -t sysfs -o ro sysfs sys
cp -a sys/class/net shown/class/
mount --bind -o ro shown/class sys/class
mount -t cgroup2 cgroup2 sys/fs/cgroup

# No disk, kernel log or console of the real machine.
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
ln -s null dev/kmsg
mkdir dev/shm

pivot_root . .
umount --lazy .
cd /
mount --make-rshared /
hostname --file /etc/hostname

dropped=-sys_time,-wake_alarm,-sys_module,-sys_rawio,-sys_boot,-syslog
dropped=$dropped,-audit_control,-audit_read,-mac_admin,-mac_override,-sys_pacct
exec setpriv --bounding-set=$dropped sh /init
