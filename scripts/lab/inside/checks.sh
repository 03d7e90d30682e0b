# shellcheck shell=bash
# What scenarios assert with. Any command that fails ends the scenario.

# An emulated machine is several times slower.
slowness=1
[[ $LAB_MACHINE == namespaces ]] || slowness=4

show_logs() {
	local log
	echo "FAILED at line $2 of the scenario: $1"
	timeout 5 sacct -a -D -S now-1day -o JobID%-14,State%-12,Elapsed,ConsumedEnergyRaw || true
	timeout 5 stepwatt status || true
	for log in /run/lab/truth /var/log/{slurmdbd,slurmctld,n?,stepwatt-*}.log; do
		[[ ! -f $log ]] || tail -v -n 25 "$log"
	done
}
# shellcheck disable=SC2154
trap '((BASH_SUBSHELL > 0)) || show_logs "$BASH_COMMAND" "$(for i in "${!BASH_SOURCE[@]}"; do
	[[ ${BASH_SOURCE[i]} != */script.sh ]] || echo $((i ? BASH_LINENO[i - 1] : LINENO)); done | xargs)" >&2' ERR

say() { printf '\n== %s (%d s)\n' "$*" $SECONDS; }

fail() {
	echo "$*" >&2
	return 1
}

# Unlike "!", this ends the scenario.
not() { if "$@"; then fail "succeeded, but should not have: $*"; fi; }

# eventually COMMAND... tries it quietly for PATIENCE seconds.
eventually() {
	local until=$((SECONDS + ${PATIENCE:-30} * slowness))
	while ((SECONDS < until)); do
		if "$@" &>/dev/null; then return; fi
		sleep "0.$slowness"
	done
	"$@"
}

equal() { [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"; }

# gives EXPECTED COMMAND...
gives() { equal "$("${@:2}")" "$1"; }

# complains TEXT COMMAND... expects it to fail with one line that holds the text.
complains() {
	local said
	if said=$("${@:2}" 2>&1); then fail "succeeded, but should not have: ${*:2}"; fi
	[[ $said == *"$1"* && $said != *$'\n'* ]] || fail "said '$said', expected one line with '$1'"
}

calc() { awk "BEGIN { OFMT = \"%.3f\"; print ($*) }"; }

# near ACTUAL EXPECTED PERCENT [SLACK]
near() {
	if [[ $1 =~ ^[0-9.]+$ && $(calc "($1 - $2)^2 <= ($2 * $3 / 100 + ${4:-0})^2") == 1 ]]; then return; fi
	fail "got '$1', expected $2 within $3% and ${4:-0}"
}

# truth PATTERN [RESTARTS] is the joules that the GPUs used from the start of the first matching step's
# burn to the end of the last. It comes from the simulator alone.
truth() {
	awk -v pattern="^($1)\$" -v restarts="${2:-0}" '
		$1 ~ pattern && $2 == restarts {
			if (!($3 in low) || $4 < low[$3]) low[$3] = $4
			if ($5 > high[$3]) high[$3] = $5
		}
		END { for (gpu in low) total += high[gpu] - low[gpu]; if (!total) exit 1; printf "%.1f\n", total }' /run/lab/truth
}

rows() { sacct -a -n -P -D -S now-1day -o JobIDRaw,State,ConsumedEnergyRaw; }

# sacct shows a job as ended before its last step's figure has arrived.
final_rows() {
	rows | awk -F'|' -v id="$1" -v job="${1%.*}" '
		$1 "" == id { print $3; found = 1 }
		index($1 ".", job ".") == 1 && $2 ~ /RUNNING|PENDING/ { early = 1 }
		END { exit early || !found }'
}

# charged ROW is sacct's ConsumedEnergyRaw for a job or step, once the job has ended.
charged() {
	PATIENCE=120 eventually no_jobs --jobs "${1%.*}"
	eventually final_rows "$1"
	final_rows "$1" | tail -n 1
}

# idled JOB bounds the joules of four idle GPUs while an emulated machine, however slow, starts and ends the job.
idled() {
	if ((slowness == 1)); then echo 0; else echo $((16 * ($(sacct -n -X -j "$1" -o ElapsedRaw | tail -n 1) + 5))); fi
}

# billed ROW [JOULES [PERCENT]] checks sacct: by default against the step's own burn, or for a job and
# its batch and extern steps, all of the job's. The slack is for GPUs idling, at 4 W, around the burn.
billed() {
	local pattern=$1 slack=${SLACK:-25} expected actual
	[[ $1 =~ \.[0-9]+$ ]] || pattern="${1%.*}[.].*"
	actual=$(charged "$1")
	expected=${2:-$(truth "$pattern")}
	echo "$1: sacct $actual J, truth $expected J"
	near "$actual" "$expected" "${3:-1}" $((slack + $(idled "${1%.*}")))
}

step_runs() { status ".steps[] | select(\"\(.job).\(.step)\" == \"$1\")"; }

# drawing GPU WATTS waits until the load has arrived.
drawing() { eventually gpu "$1" ".watts == $2"; }

all_nodes_idle() {
	drained_of_jobs
	eventually gives idle sinfo -h -o %T
}

# timed COMMAND... leaves the seconds that it took in $took.
timed() {
	local began=$EPOCHREALTIME
	"$@"
	# shellcheck disable=SC2034
	took=$(calc "$EPOCHREALTIME - $began")
}

at_most() { [[ $(calc "$1 <= $2") == 1 ]] || fail "got $1, expected at most $2"; }

# complaints JOB lists what the plugin has said about a job in slurmd's log.
complaints() { grep "stepwatt: job $1 " /var/log/n1.log; }

at_least_release() { [[ ! $SLURM_RELEASE < $1 ]]; }

# stepd JOB.STEP is the process id of a step's slurmstepd.
stepd() { pgrep -f "^slurmstepd: \\[$1[] ]" | head -n 1; }
