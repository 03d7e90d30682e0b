#!/usr/bin/env bash
# usage: accuracy.sh TRACES
# Measures sacct's error on three clusters at once, and fails if stepwatt misses its targets.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
work=build/bench

scripts/lab/stage.sh 24.11
rm -rf $work
mkdir -p $work
go run ./sidecar/cmd/tracebench compare "$1"
go run ./sidecar/cmd/tracebench export "$1" $work
echo "The GPUs are simulated. This takes four minutes."

clusters=()
for setup in stepwatt-nvidia stepwatt-amd slurm-amd; do
	echo "plugin=${setup%-*} vendor=${setup#*-}" | cat - scripts/bench/replay.sh >$work/$setup.sh
	LAB_TIME_LIMIT=1200 scripts/lab/run.sh 24.11 v1 $work/$setup.sh $work/*.trace &>$work/$setup.log &
	clusters+=($!)
done
status=0
for cluster in "${clusters[@]}"; do wait "$cluster" || status=1; done

printf '\n%-9s %-7s %-5s %6s %13s %12s\n' PLUGIN VENDOR ROWS COUNT 'MEDIAN ERROR' 'WORST ERROR'
sed -n 's/^RESULT //p' $work/*.log
((status == 0)) || echo "A target was missed, or a cluster failed: see $work/*.log" >&2
exit $status
