# shellcheck shell=bash disable=SC2154
# Runs in the lab: `srun true` and slurmstepd's memory, on a node with the plugin and on one without.
two_nodes
conf DebugFlags=NO_CONF_HASH
start_sidecar n1
cluster_up
cp -r /etc/slurm /run/lab/plain
sed -i /AcctGatherEnergyType/d /run/lab/plain/slurm.conf
rm /run/lab/plain/plugstack.conf
stop_daemon n2
SLURM_CONF=/run/lab/plain/slurm.conf start_slurmd n2
declare -A configuration=([n1]=/etc/slurm/slurm.conf [n2]=/run/lab/plain/slurm.conf)
run_on() { SLURM_CONF=${configuration[$1]} command srun --quiet -w "$1" --gres=gpu:1 "${@:2}"; }
median() { sort -g "$1" | awk '{ x[NR] = $1 } END { print x[int((NR + 1) / 2)] }'; }

# compare WHAT PAIRS [SRUN OPTION FOR n1] [FOR n2]
compare() {
	local name began
	rm -f n1.us n2.us
	for _ in $(seq "$2"); do
		for name in n1 n2; do
			sleep 0.1 # for the last one's slurmstepds to go
			began=${EPOCHREALTIME/./}
			run_on $name ${job[$name]:+--overlap --jobid="${job[$name]}"} true
			echo $((${EPOCHREALTIME/./} - began)) >>$name.us
		done
	done
	ratio=$(calc "$(median n1.us) / $(median n2.us)")
	printf 'COST srun true, %s, median of %d: %.1f ms with the plugin, %.1f ms without, a ratio of %.3f.\n' \
		"$1" "$2" "$(calc "$(median n1.us) / 1000")" "$(calc "$(median n2.us) / 1000")" "$ratio"
}
declare -A job=([n1]='' [n2]='')
compare 'as a job of its own' 100
own_job=$ratio
for name in n1 n2; do
	job[$name]=$(SLURM_CONF=${configuration[$name]} command sbatch --parsable -w $name --gres=gpu:1 --wrap 'sleep 1000')
done
eventually no_jobs --states=pending
compare 'inside a job' 200

pss() { for pid in "$@"; do cat "/proc/$pid/smaps_rollup"; done | awk -v n=$# '/^Pss:/ { kib += $2 } END { print kib / n / 1024 }'; }
declare -A mebibytes
for name in n1 n2; do
	for _ in {1..8}; do run_on $name --overlap --jobid="${job[$name]}" sleep 1000 & done
	eventually gives 8 pgrep -cf "^slurmstepd: \\[${job[$name]}\\.[0-9]"
done
sleep 3
for name in n1 n2; do
	# shellcheck disable=SC2046
	mebibytes[$name]=$(pss $(pgrep -f "^slurmstepd: \\[${job[$name]}\\.[0-9]"))
done
added=$(calc "${mebibytes[n1]} - ${mebibytes[n2]}")
printf 'COST The plugin adds %.2f MiB (PSS) to each of 8 slurmstepds.\n' "$added"
at_most "$added" 3
at_most "$own_job" 1.05
