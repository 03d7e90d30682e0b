#!/usr/bin/env bash
# usage: test.sh RELEASE:v1|v2|systemd[:GLOB]...
# Runs the scenarios in testdata/scenarios, each on a cluster of its own, several at a time.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
logs=build/lab/logs

# shellcheck disable=SC2317 # xargs calls it
run_one() {
	local name log
	name=$(basename "$3" .sh)
	log=$logs/$1-$2-$name.log
	if scripts/lab/run.sh "$1" "$2" "$3" &>"$log"; then
		echo "ok    $1 $2 $name ($SECONDS s)"
	else
		echo "FAIL  $1 $2 $name ($SECONDS s; all of it is in $log)"$'\n'"$(grep -m 1 -B 12 '^FAILED' "$log" || tail -n 12 "$log")"
		return 1
	fi
}

# A scenario can say "only on:" some releases, or "only under:" systemd.
allows() { ! grep -q "^# only $2:" "$1" || grep -q "^# only $2:.*$3" "$1"; }

export -f run_one
export logs

mapfile -t releases < <(printf '%s\n' "${@%%:*}" | sort -u)
scripts/lab/stage.sh "${releases[@]}"
mapfile -t packed < <(printf '%s\n' "$@" | awk -F: '$2 == "systemd" { print $1 }' | sort -u)
((${#packed[@]} == 0)) || scripts/lab/pack.sh "${packed[@]}"
mkdir -p $logs

# Scenarios mostly sleep, but an emulated machine keeps a core busy.
status=0
for cgroup in v1 v2 systemd; do
	side_by_side=$(nproc)
	[[ $cgroup == v1 ]] && grep -q '^[0-9]*:devices:' /proc/self/cgroup && side_by_side=$((3 * side_by_side))
	for target; do
		IFS=: read -r release wanted glob <<<"$target"
		[[ $wanted == "$cgroup" ]] || continue
		# shellcheck disable=SC2231
		for scenario in testdata/scenarios/${glob:-*}.sh; do
			if allows "$scenario" on "$release" && allows "$scenario" under $cgroup; then echo "$release $cgroup $scenario"; fi
		done
	done | xargs -r -L 1 -P "${LAB_JOBS:-$side_by_side}" bash -c 'run_one "$@"' - || status=1
done
exit $status
