# shellcheck shell=bash disable=SC2016
# Runs in the lab: how long after one step's last instruction does the step that waited for it run its first?
sharded_gpu
govern 'mode = "enforce"'
start_sidecar
cluster_up

for job in $(seq 1 2 39); do
	rm -f go
	mkfifo -m 666 go
	srun --gres=shard:1 --stepwatt=gpu-mem=30G bash -c 'read -r <go; echo $EPOCHREALTIME >ended' &
	holds "$job.0"
	srun --gres=shard:1 --stepwatt=gpu-mem=30G bash -c 'echo $EPOCHREALTIME >began' &
	waits $((job + 1)).0
	echo >go
	wait $!
	calc "1000 * ($(<began) - $(<ended))" >>delays
done
read -r median worst < <(sort -g delays | awk '{ ms[NR] = $1 } END { print ms[NR / 2], ms[NR] }')
printf 'COST From the end of a task to the start of one that waited for it, of 20: median %.0f ms, worst %.0f ms.\n' "$median" "$worst"
at_most "$median" 50
