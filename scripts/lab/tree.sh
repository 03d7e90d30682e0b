#!/usr/bin/env bash
# usage: tree.sh RELEASE
# Installs one Slurm release, MariaDB and AMD's libraries into a Debian tree of their own.
# The host gains no service. A tree is built once, and again when this file changes.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/lab/releases.sh
. "$here/releases.sh"

release=${1:?usage: tree.sh RELEASE}
suite=$(suite_of "$release")
tree=$(tree_of "$release")
recipe=$(sha256sum <"$0")

mkdir -p "$lab_cache"
exec 9>"$tree.lock"
flock 9
[[ -f $tree/.recipe && $(<"$tree/.recipe") == "$recipe" ]] && exit 0

packages=(slurmd slurmctld slurmdbd slurm-client libslurm-dev slurm-wlm-hdf5-plugin slurm-wlm-rsmi-plugin
	slurm-wlm-ipmi-plugins munge mariadb-server hdf5-tools librocm-smi-dev procps iproute2 jq curl)
if [[ $suite == bookworm ]]; then packages+=(libc6-dev); else packages+=(libamd-smi-dev systemd dbus rpm); fi
[[ $suite == trixie ]] && packages+=(prometheus)

in_tree() { unshare --mount --pid --fork --kill-child --mount-proc="$tree/proc" chroot "$tree" "$@"; }

install_tree() {
	rm -rf --one-file-system "$tree" "$tree.img"
	unshare --mount --pid --fork --kill-child debootstrap --variant=minbase --components=main,contrib "$suite" "$tree"
	cp /etc/hosts /etc/resolv.conf "$tree/etc/"
	printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$tree/usr/sbin/policy-rc.d"
	echo force-unsafe-io >"$tree/etc/dpkg/dpkg.cfg.d/lab"
	# Sid's index lapses within a week, and mirrors lag. Its signature is still checked.
	[[ $suite == sid ]] && echo 'Acquire::Check-Valid-Until "false";' >"$tree/etc/apt/apt.conf.d/lab"
	in_tree apt-get update
	in_tree env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${packages[@]}"
	# Only unpacked, as it depends on NVIDIA's driver. A scenario that wants it copies it to its PluginDir.
	in_tree sh -ec 'cd /tmp; apt-get download slurm-wlm-nvml-plugin; dpkg -x slurm-wlm-nvml-plugin_*.deb /opt/nvml; rm ./*.deb'
	in_tree apt-get clean
	in_tree useradd --uid 2001 --home-dir /tmp user1
	in_tree useradd --uid 2002 --home-dir /tmp user2
	in_tree groupadd --gid 3000 admins
	in_tree useradd --uid 2003 --home-dir /tmp --groups admins admin1
	in_tree useradd --uid 2004 --home-dir /tmp archivist

	# Each cluster copies this small database into memory.
	rm -rf "$tree/var/lib/mysql"
	in_tree mariadb-install-db --no-defaults --user=root --datadir=/var/lib/mysql --innodb-log-file-size=8M --skip-test-db

	# Debian 12's cloud kernel has NVMe and ext4 built in, so the virtual machine needs no initrd.
	if [[ $suite == bookworm ]]; then
		# shellcheck disable=SC2016
		in_tree sh -ec 'cd /tmp
			apt-get download "$(apt-cache depends linux-image-cloud-amd64 | awk "/Depends:/ {print \$2; exit}")"
			dpkg -x linux-image-*.deb kernel && mv kernel/boot/vmlinuz-* /boot/vmlinuz && rm -r kernel linux-image-*.deb'
	fi
	# As a sysroot, the tree must not lead the linker to the host's dynamic loader.
	ln -sfr "$tree/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" "$tree/usr/lib64/"
	mkdir -p "$tree"/{opt/lab,etc/stepwatt,var/lib/stepwatt}
}

echo "lab: installing Slurm $release from Debian $suite into $tree (a few minutes, once)"
trap 'tail -n 20 "$tree.log" >&3; echo "lab: the install failed; all of its output is in $tree.log" >&3' EXIT
exec 3>&2
install_tree >"$tree.log" 2>&1
trap - EXIT
echo "$recipe" >"$tree/.recipe"
