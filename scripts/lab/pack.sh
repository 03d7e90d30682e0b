#!/usr/bin/env bash
# usage: pack.sh RELEASE...
# Adds packages to what stage.sh built: two versions for each release, and a plugin for a Slurm 22.05 under /opt.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
# shellcheck source=scripts/lab/releases.sh
. scripts/lab/releases.sh
use_oldest_libc
work=$PWD/build/lab/packing
rm -rf "$work"

headers_of() {
	mkdir -p "$work/$1/include"
	ln -sfn "$(tree_of "$1")/usr/include/slurm" "$work/$1/include/slurm"
}

headers_of 22.05
make -s package BUILD="$work/build" VERSION=1.0 SLURM_PREFIX="$work/22.05" PLUGIN_DIR=/opt/slurm-22.05/lib/slurm >/dev/null
cp "$work"/build/packages/stepwatt-plugin*.deb "$work/22.05.deb"

for release; do
	headers_of "$release"
	packages=build/lab/$release/packages
	for version in 1.0 1.1; do
		C_INCLUDE_PATH=$work/$release/include make -s package BUILD="$work/build" VERSION=$version \
			PLUGIN_DIR="/usr/lib/$(gcc -print-multiarch)/slurm-wlm" >/dev/null
		install -D -t "$packages/$version" "$work"/build/packages/*
	done
	cp "$work/22.05.deb" "$packages/"
done
