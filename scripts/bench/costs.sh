#!/usr/bin/env bash
# usage: costs.sh [NAME...]
# Measures what stepwatt costs, one thing at a time, and fails if it misses a target. Keep the machine quiet.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
work=build/bench-costs
status=0

scripts/lab/stage.sh 24.11
mkdir -p $work
(($#)) || set -- launch caps sidecar reads wake churn report report-steps report-archive steps crowds fleet
for name; do
	if ! LAB_TIME_LIMIT=1800 scripts/lab/run.sh 24.11 v1 "scripts/bench/$name.sh" &>"$work/$name.log"; then
		echo "$name missed a target, or failed: see $work/$name.log" >&2
		status=1
	fi
	sed -n 's/^COST //p' "$work/$name.log"
done
exit $status
