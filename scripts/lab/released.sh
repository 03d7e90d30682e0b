#!/usr/bin/env bash
# usage: released.sh RELEASE
# Adds the packages of stepwatt's first release to those that pack.sh built. It needs that commit in git's history.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
# shellcheck source=scripts/lab/releases.sh
. scripts/lab/releases.sh
use_oldest_libc
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

git archive 18c39e7 | tar -x -C "$work"
C_INCLUDE_PATH=$PWD/build/lab/packing/$1/include make -s -C "$work" package VERSION=0.9 \
	PLUGIN_DIR="/usr/lib/$(gcc -print-multiarch)/slurm-wlm" >/dev/null
install -D -t "build/lab/$1/packages/0.9" "$work"/build/packages/*.deb
