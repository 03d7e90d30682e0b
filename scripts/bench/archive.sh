#!/usr/bin/env bash
# usage: archive.sh JOBS
# Measures the commands over a packed archive of so many jobs, and fails if one misses its target.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
# shellcheck source=scripts/lab/releases.sh
. scripts/lab/releases.sh
work=build/bench-archive
status=0

if [[ ! ${1:-} =~ ^[1-9][0-9]{3,}$ ]]; then
	echo "usage: archive.sh JOBS, which is at least 1000" >&2
	exit 2
fi
scripts/lab/stage.sh 24.11
mkdir -p $work
echo "$1" >$work/jobs
use_oldest_libc
go test -trimpath -c -o $work/archive.test ./sidecar/internal/records/archive
if ! LAB_TIME_LIMIT=3600 scripts/lab/run.sh 24.11 v1 scripts/bench/packed.sh $work/{jobs,archive.test} &>$work/log; then
	echo "It missed a target, or failed: see $work/log" >&2
	status=1
fi
sed -n 's/^COST //p' $work/log
exit $status
