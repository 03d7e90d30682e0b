#!/usr/bin/env bash
# Installs what the lab and the checks need and this Debian machine lacks. None of it is a service.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/lab/releases.sh
. "$here/lab/releases.sh"

if ((EUID != 0)); then
	echo "The lab makes namespaces and device files, so this must run as root." >&2
	exit 1
fi

missing=()
for package in binutils ca-certificates debian-archive-keyring debootstrap e2fsprogs gcc libc6-dev mypy pyflakes3 python3 qemu-system-x86 shellcheck tzdata util-linux; do
	[[ $(dpkg-query -W -f '${db:Status-Status}' $package 2>/dev/null) == installed ]] || missing+=("$package")
done
[[ -f /usr/include/slurm/spank.h || ${SLURM_PREFIX:-} ]] || missing+=(libslurm-dev)
if ((${#missing[@]})); then
	echo "setup: installing ${missing[*]}"
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
fi

# From 1.21 on, any Go fetches the release that go.mod names. Debian 12's is older, so use Debian 13's.
if ! go env GOTOOLCHAIN 2>/dev/null | grep -q .; then
	echo "setup: unpacking Go into $lab_cache/go"
	"$here/lab/tree.sh" 24.11
	tree=$(tree_of 24.11)
	chroot "$tree" sh -ec 'apt-get update -qq; cd /tmp; apt-get download -qq golang-1.24-go golang-1.24-src'
	for package in "$tree"/tmp/golang-*.deb; do
		dpkg -x "$package" "$lab_cache/go"
		rm "$package"
	done
	ln -sfn usr/lib/go-1.24/bin "$lab_cache/go/bin"
fi
