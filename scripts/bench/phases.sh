# shellcheck shell=bash disable=SC2016,SC2154
# `make bench-phases` runs this in the lab: the error of phases on an H100, the cost of a mark, and of a flood of them.
NVIDIA_MODEL=h100 eight_gpus
start_sidecar
cluster_up
mkdir -m 777 /run/lab/out
cd /run/lab/out || exit
program=(/opt/lab/share/bin/python /opt/lab/data/phases.py)
missed=0
used() { gpusim joules nvidia0 "$1" "$2" | xargs | awk '{ printf "%.3f\n", $2 - $1 }'; }
quantile() { sort -g | awk -v q="$1" '{ x[NR] = $1 } END { print x[int((NR - 1) * q) + 1] }'; }

# tick_at UNIX_TIME is the most that the GPU used in a tick of its counter before or after it.
tick_at() {
	local around
	read -ra around < <(awk -v at="$1" 'BEGIN { printf "%.6f %.6f\n", at - 0.1, at + 0.1 }')
	{ used "${around[0]}" "$1" && used "$1" "${around[1]}"; } | quantile 1
}

say "accuracy"
srun --gres=gpu:1 "${program[@]}" accuracy 2 3 2 5 2 2 8 3 2 4 2 13 2 3 2 2 5 2 3 2 20 2 4 2 >edges
as_recorded 1.0
record 1.0 '.phases[].joules' | paste edges - | while read -r began ended joules; do
	truth=$(used "$began" "$ended")
	awk -v joules="$joules" -v truth="$truth" -v ticks="$(calc "$(tick_at "$began") + $(tick_at "$ended")")" 'BEGIN {
		off = joules > truth ? joules - truth : truth - joules
		print 100 * off / truth, off / (0.005 * truth + ticks), joules, truth }'
done | tee errors
median=$(cut -d' ' -f1 errors | quantile 0.5)
nearest=$(cut -d' ' -f2 errors | quantile 1)
printf 'COST %d phases of 2 to 20 s on an H100: median error %.2f%%, worst %.2f%%, and at most %.2f of what is allowed.\n' \
	"$(wc -l <errors)" "$median" "$(cut -d' ' -f1 errors | quantile 1)" "$nearest"
at_most "$median" 0.5 || missed=1
at_most "$nearest" 1 || missed=1
record 1.0 '([.phases[].joules] | add) + .outside_phases.joules - .gpu_joules | fabs < 0.001'

say "the cost of a mark"
for pace in '0.25 40' '0.001 3000'; do
	# shellcheck disable=SC2086
	read -r median p99 < <(srun --gres=gpu:1 "${program[@]}" cost $pace)
	printf 'COST A mark from Python, in phases of %s s: median %.3f ms, p99 %.3f ms.\n' "${pace% *}" "$median" "$p99"
	at_most "$median" 1 || missed=1
done

# beside PROGRAM times the plugin's reads, and another user's requests, while that loop runs.
beside() {
	local job
	job=$(sbatch --gres=gpu:1 --output=/dev/null --wrap "srun ${program[*]} $1 1000")
	eventually step_runs "$job.0"
	[[ $1 == quiet ]] || eventually sh -c "stepwatt show $job --phases | grep batch"
	stepload reads 8 8 >>"$1.reads"
	as user2 curl -s --rate 20/s -w '%{stderr}%{time_total}\n' --unix-socket /run/stepwatt/status.sock \
		'http://stepwatt/v1/status?[1-60]' 2>>"$1.requests" >/dev/null
	scancel "$job"
	drained_of_jobs
}

# bill_of PROGRAM WORDS runs that loop for a minute on a steady load, and leaves its bill's error in percent in $error.
bill_of() {
	local job truth
	job=$(sbatch --gres=gpu:1 --output=laps --wrap "srun ${program[*]} $1 60")
	drained_of_jobs
	as_recorded "$job.0"
	truth=$(used "$(date -d "$(record "$job.0" .start)" +%s.%N)" "$(date -d "$(record "$job.0" .end)" +%s.%N)")
	error=$(calc "100 * ($(charged "$job.0") / $truth - 1)")
	echo "COST The bill of a loop with $2, which went round $(<laps) times, is off by $error%."
	[[ $1 == quiet ]] || record "$job.0" ".phases[0] | .counts.samples == $(<laps) and .times + .untimed == $(<laps)"
}

say "10,000 marks a second"
gpusim set nvidia0 watts=600
bill_of quiet 'no marks'
quiet_error=$error
bill_of flood '10,000 marks a second'
at_most 299000 "$(<laps)" || missed=1
at_most "$(calc "sqrt(($error - ($quiet_error)) ^ 2)")" 0.1 || missed=1

# The two take turns, so that a drift of the machine is in both. The times are the sidecar's own, without the GPUs' calls.
say "others beside 10,000 marks a second"
for minor in {0..7}; do gpusim set nvidia"$minor" latency=-1; done
for loop in quiet flood quiet flood quiet flood; do beside $loop; done
declare -A read_ms request_ms
for loop in quiet flood; do
	read_ms[$loop]=$(cut -d' ' -f1 $loop.reads | quantile 0.5)
	request_ms[$loop]=$(calc "1000 * $(quantile 0.5 <$loop.requests)")
	echo "COST Beside the $loop loop, the plugin's read takes a median ${read_ms[$loop]} ms," \
		"p99 $(cut -d' ' -f2 $loop.reads | quantile 0.5) ms, and another user's request ${request_ms[$loop]} ms."
done
at_most "${read_ms[flood]}" "$(calc "1.25 * ${read_ms[quiet]}")" || missed=1
at_most "${request_ms[flood]}" "$(calc "1.25 * ${request_ms[quiet]}")" || missed=1
equal $missed 0
