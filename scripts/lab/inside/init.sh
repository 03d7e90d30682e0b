#!/usr/bin/env bash
# usage: init.sh namespaces|vm v1|v1-vm|v2|systemd
# The private machine's first process, or under systemd, its one service. Whatever it starts ends with it.
set -euo pipefail
export PATH=/usr/sbin:/usr/bin:/opt/lab/bin:/opt/lab/inside/bin
export LAB_MACHINE=$1 LAB_CGROUP=${2/systemd/v2} LAB_INIT=$2
LAB_CGROUP=${LAB_CGROUP%-vm}

if [[ $LAB_INIT == systemd && $$ == 1 ]]; then
	mount -n -t proc proc /proc
	mount -n -o remount,rw /dev/nvme0n1 / # the disk is a snapshot
	# The plugin's deadlines do not stretch on an emulated machine, so the script must not take the sidecar's CPU.
	printf '%s\n' '[Unit]' Requires=dbus.service After=dbus.service '[Service]' "ExecStart=/bin/bash $0 $*" \
		CPUWeight=10 >/etc/systemd/system/lab.service
	systemd-machine-id-setup
	exec /usr/lib/systemd/systemd --unit=lab.service --show-status=no
fi

in_memory() { for dir; do mount -n -t tmpfs -o mode=755 lab "$dir"; done; }

make_devices() {
	mknod -m 666 /dev/null c 1 3
	mknod -m 666 /dev/zero c 1 5
	mknod -m 666 /dev/random c 1 8
	mknod -m 666 /dev/urandom c 1 9
	mknod -m 666 /dev/tty c 5 0
	mkdir -m 1777 /dev/shm /dev/pts
	mount -t devpts -o newinstance,ptmxmode=666 pts /dev/pts
	ln -s pts/ptmx /dev/ptmx
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr
}

if [[ $LAB_INIT != systemd ]]; then
	mount -n -t proc proc /proc
	in_memory /run
fi
if [[ $LAB_MACHINE == vm ]]; then
	stty -F /dev/ttyS1 -onlcr
	exec >/dev/ttyS1 2>&1 3>/dev/ttyS2
	echo booted >&3
else
	exec 3>/dev/null
	umount -n --lazy /mnt # the host's root
fi
in_memory /proc/driver /etc/slurm /etc/munge /var/log /var/spool
if [[ $LAB_INIT == systemd ]]; then
	in_memory /sys/class /sys/devices/{pci0000:00,platform} # these are gpusim's
else
	in_memory /dev /sys /etc/stepwatt
	mount -t tmpfs -o mode=1777 lab /tmp
	make_devices
	# The real /sys shows only the CPUs. The rest of it is gpusim's.
	mkdir -p /run/sys /sys/{devices/system,fs/cgroup}
	mount -t sysfs -o ro sys /run/sys
	mount --bind /run/sys/devices/system /sys/devices/system
fi
mkdir -p /run/gpusim /run/stepwatt /sys/class/{net,scsi_host}
mkdir -m 1777 /run/lab

echo lab >/proc/sys/kernel/hostname
echo '127.0.0.1 localhost lab n1 n2' >/run/hosts
mount --bind /run/hosts /etc/hosts
mount --bind /dev/null /etc/resolv.conf
ip link set lo up
ip address add 127.0.0.2/8 dev lo # without a second address, name look-ups find nothing

cd /tmp
status=0
# shellcheck disable=SC2016
env -i PATH="$PATH" HOME=/tmp LANG=C.UTF-8 LAB_MACHINE="$1" LAB_CGROUP="$LAB_CGROUP" LAB_INIT="$2" \
	bash -Eeuo pipefail -c '
	for library in /opt/lab/inside/{cluster,sidecar,checks,traces,workloads,host,limits,systemd}.sh; do . "$library"; done
	echo began >&3
	exec 3>&-
	. /opt/lab/script.sh' </dev/null || status=$?

if [[ $LAB_MACHINE == vm ]]; then
	echo $status >&3
	sleep 0.5 # for the serial lines to drain
	echo b >/proc/sysrq-trigger
fi
exit $status
