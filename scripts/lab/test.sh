#!/usr/bin/env bash
# usage: test.sh RELEASE:v1|v1-vm|v2|systemd[:GLOB]...
# Runs the scenarios in testdata/scenarios, each on a cluster of its own, several at a time.
# v1-vm is cgroup v1 in a virtual machine, where Slurm can have the cpuacct and memory controllers too.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
logs=build/lab/logs
failures=$(mktemp)
trap 'rm -f "$failures"' EXIT

# shellcheck disable=SC2317 # xargs calls it
run_one() {
	local name log excerpt
	name=$(basename "$3" .sh)
	log=$logs/$1-$2-$name.log
	if LAB_FAIR_SHARE=1 scripts/lab/run.sh "$1" "$2" "$3" &>"$log"; then
		echo "ok    $1 $2 $name ($SECONDS s)"
	else
		excerpt=$(grep -a -m 1 -B 12 '^FAILED' "$log" || tail -n 12 "$log")
		echo "FAIL  $1 $2 $name ($SECONDS s; all of it is in $log)"$'\n'"$excerpt" | tee -a "$failures"
		return 1
	fi
}

# A scenario can say "only on:" some releases, or "only under:" systemd.
allows() { ! grep -q "^# only $2:" "$1" || grep -q "^# only $2:.*$3" "$1"; }

export -f run_one
export logs failures

mapfile -t releases < <(printf '%s\n' "${@%%:*}" | sort -u)
scripts/lab/stage.sh "${releases[@]}"
mapfile -t packed < <(printf '%s\n' "$@" | awk -F: '$2 == "systemd" { print $1 }' | sort -u)
((${#packed[@]} == 0)) || scripts/lab/pack.sh "${packed[@]}"
[[ $* != *admin-upgrade* ]] || scripts/lab/released.sh 24.11
mkdir -p $logs

# list KIND... prints the targets' scenarios for those kinds of machine.
list() {
	local target release kind glob scenario
	for target in "${targets[@]}"; do
		IFS=: read -r release kind glob <<<"$target"
		[[ " $* " == *" $kind "* ]] || continue
		# shellcheck disable=SC2231
		for scenario in testdata/scenarios/${glob:-*}.sh; do
			allows "$scenario" on "$release" || continue
			allows "$scenario" under "$kind" || continue
			echo "$release $kind $scenario"
		done
	done
}

# The longest scenarios start first, in this order, so that none is left to run alone at the end.
longest=(host-cpu-only host-whole-node state-kills masks-forged admin-packages sensors-lossy bursts-jobs shared-shards sensors-hung sensors-repeating
	host-shared sidecar-amd-faults admin-fixes admin-commands guards-go jobs-endings records-summary shared-parts
	sidecar-amd-libraries trace-requests gate-waits masks-autodetect)
longest_first() {
	awk -v names="${longest[*]}" '
		BEGIN { for (i = split(names, name); i > 0; i--) rank["testdata/scenarios/" name[i] ".sh"] = i }
		{ print ($3 in rank ? rank[$3] : 999), $0 }' | sort -s -n -k 1,1 | cut -d' ' -f2-
}

run_all() { xargs -r -L 1 -P "${LAB_JOBS:-$1}" bash -c 'run_one "$@"' -; }

# Scenarios mostly sleep, but an emulated machine keeps a core busy.
targets=("$@") status=0 in_namespaces=$(nproc)
grep -q '^[0-9]*:devices:' /proc/self/cgroup && in_namespaces=$((3 * in_namespaces))
list v1 | longest_first | run_all "$in_namespaces" || status=1
list v1-vm v2 systemd | longest_first | run_all "$(nproc)" || status=1

# A long log is often read only at its end.
if [[ -s $failures ]]; then
	printf '\nThese failed:\n'
	cat "$failures"
	printf '\nIn short:\n'
	grep -ao '^FAIL  [0-9][^(]*' "$failures"
fi
exit $status
