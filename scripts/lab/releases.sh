# shellcheck shell=bash
# Where each Slurm release comes from, and where its Debian tree is kept.

lab_cache=${STEPWATT_LAB_CACHE:-/var/cache/stepwatt-lab}

suite_of() {
	case $1 in
	22.05) echo bookworm ;;
	24.11) echo trixie ;;
	26.05) echo sid ;;
	*)
		echo "lab: no Slurm release '$1': choose 22.05, 24.11 or 26.05" >&2
		return 1
		;;
	esac
}

tree_of() { echo "$lab_cache/$1"; }

# What is linked with the oldest libc runs in every tree, whatever the host has.
use_oldest_libc() {
	CC="gcc --sysroot=$(tree_of 22.05) -B$(tree_of 22.05)/usr/lib/$(gcc -print-multiarch)"
	export CC
}
