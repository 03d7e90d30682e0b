# shellcheck shell=bash
# Power limits, as the simulated GPUs have them. No check here asks the sidecar.

# power LINE... enables the [power] section, with those lines.
power() { configure '[power]' 'enabled = true' "$@"; }

# limits_are WATTS/... [NODE] checks each GPU's, in the order of their names, and limits_become waits for them.
limits_are() { gives "$1" on "${2:-n1}" controls.sh limit; }
limits_become() { eventually limits_are "$@"; }
ceilings_are() { gives "$1" controls.sh ceiling; }

# occupy OPTION... submits a job that lasts until it is cancelled, and sets $job once its script runs.
occupy() {
	# shellcheck disable=SC2016
	job=$(sbatch "$@" --wrap 'touch "runs-$SLURM_JOB_ID"; exec sleep 1000')
	eventually test -f "runs-$job"
}

# vacate JOB... cancels them, and waits until Slurm has freed their GPUs.
vacate() {
	local ending
	scancel "$@"
	for ending; do eventually no_jobs --jobs "$ending"; done
}

# writes prints what has been sent to n1's drivers since forget_writes, as GPU CONTROL VALUE OUTCOME SUM.
forgotten_writes=0
forget_writes() { forgotten_writes=$(gpusim writes | wc -l); }
writes() { gpusim writes | awk -v old="$forgotten_writes" 'NR > old && $6 == "driver" { print $2, $3, $4, $5, $7 }'; }

# sums_within WATTS checks the sum of the limits after each of those writes.
sums_within() { writes | awk -v most="$1" '$5 > most { print "past " most " W: " $0; past = 1 } END { exit past }'; }
