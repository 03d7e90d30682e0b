# shellcheck shell=bash disable=SC2016,SC2154
# Runs in the lab: how soon a cap is lifted, by the simulated driver's own log, and what [power] adds to a launch.
four_gpus nvidia
power
start_sidecar
cluster_up
cap=(--gres=gpu:1 --stepwatt=power-cap=250)

# lifted WHAT UNIX_TIME MOST_SECONDS
lifted() {
	local delay
	limits_become 400/400/400/400
	delay=$(calc "$(gpusim writes | awk 'END { print $1 }') - $2")
	printf 'COST A cap is lifted %.2f s after %s.\n' "$delay" "$1"
	between "$delay" 0 "$3"
}

lifted 'a normal end' "$(srun "${cap[@]}" date +%s.%N)" 2
drained_of_jobs

for command in scancel 'scontrol requeuehold'; do
	occupy --requeue "${cap[@]}"
	began=$EPOCHREALTIME
	$command "$job"
	lifted "$command" "$began" 2
	vacate "$job"
done

occupy --time=1 "${cap[@]}"
scontrol update JobId="$job" EndTime=now+1
PATIENCE=60 drained_of_jobs
lifted 'Slurm acts on a time limit' "$(logged "Time limit exhausted for JobId=$job" /var/log/slurmctld.log)" 2

occupy --gres=gpu:1
srun --jobid="$job" --overlap --stepwatt=power-cap=250 sleep 1000 &
limits_become 250/400/400/400
victim=$(stepd "$job.0") began=$EPOCHREALTIME
kill -KILL "$victim"
lifted "a step's slurmstepd is killed" "$began" 2
vacate "$job"

occupy "${cap[@]}"
stop_sidecar KILL
vacate "$job"
began=$EPOCHREALTIME
start_sidecar
lifted 'a killed sidecar is started again' "$began" 5

occupy "${cap[@]}"
victim=$(stepd "$job.batch") began=$EPOCHREALTIME
kill -KILL "$victim"
lifted "a batch script's slurmstepd is killed" "$began" 2
vacate "$job"

# The two take turns, so that a drift of the machine is in both.
for _ in $(seq 10); do
	for enabled in true false; do
		configure '[power]' "enabled = $enabled"
		for _ in $(seq 10); do
			sleep 0.1 # for the last one's slurmstepds to go
			began=${EPOCHREALTIME/./}
			command srun --quiet --gres=gpu:1 true
			echo $((${EPOCHREALTIME/./} - began)) >>$enabled.us
		done
	done
done
median_ms() { sort -g "$1" | awk '{ x[NR] = $1 } END { print x[int((NR + 1) / 2)] / 1000 }'; }
ratio=$(calc "$(median_ms true.us) / $(median_ms false.us)")
printf 'COST srun true with no cap, median of 100: %.1f ms with [power] enabled, %.1f ms without, a ratio of %.3f.\n' \
	"$(median_ms true.us)" "$(median_ms false.us)" "$ratio"
at_most "$ratio" 1.05
