# shellcheck shell=bash disable=SC2154
# Runs in the lab: what the plugin adds to `srun true` and to slurmstepd's memory, with host sensors and the archive on.
#
# Four slurmds share one machine, with its GPUs and cgroups, so that they differ only in their energy plugin:
# n1 has ours, n2 has none, n3 has Slurm's pm_counters, and n4 has none either, to show that the method finds no
# difference where there is none.
rounds=${rounds:-200}
missed=0
declare -A energy_plugin=([n2]=none [n3]=pm_counters [n4]=none)
declare -A job

# start_node NAME starts its slurmd, with a configuration of its own in the directory of that name.
start_node() {
	rm -rf "/run/lab/$1"
	cp -r /etc/slurm "/run/lab/$1"
	if [[ $1 != n1 ]]; then
		sed -i "s|acct_gather_energy/stepwatt|acct_gather_energy/${energy_plugin[$1]}|" "/run/lab/$1/slurm.conf"
		rm "/run/lab/$1/plugstack.conf"
	fi
	SLURM_CONF=/run/lab/$1/slurm.conf LD_LIBRARY_PATH=$doubles slurmd -N "$1"
}

# start_nodes [GRES]
start_nodes() {
	local name
	nodes=()
	sed -i /^NodeName=/d /etc/slurm/slurm.conf
	for name in n{1..4}; do node "$name" "$@"; done
	start_sidecar
	slurmctld -i -c
	eventually listening 6817
	for name in "${nodes[@]}"; do start_node "$name"; done
	all_nodes_idle
	eventually status '.host.node_watts > 0'
}

stop_nodes() {
	local name
	for name in "${nodes[@]}" slurmctld; do stop_daemon "$name"; done
	stop_sidecar
}

# run_on NODE ARG... is srun with that node's configuration, inside its job if it has one.
run_on() {
	SLURM_CONF=/run/lab/$1/slurm.conf command srun --quiet -w "$1" "${gres[@]}" \
		${job[$1]:+--overlap --jobid="${job[$1]}"} "${@:2}"
}

start_jobs() {
	local name
	for name in "${nodes[@]}"; do
		job[$name]=$(SLURM_CONF=/run/lab/$name/slurm.conf command sbatch --parsable -w "$name" "${gres[@]}" --wrap 'sleep inf')
	done
	eventually no_jobs --states=pending
	for name in "${nodes[@]}"; do run_on "$name" true; done
}

end_jobs() {
	scancel "${job[@]}"
	job=()
	all_nodes_idle
}

# time_launches leaves each node's times in NODE.us, a line for each round. In these four orders, each node comes
# once in each place, and once after each other node.
time_launches() {
	local orders=('n1 n2 n4 n3' 'n2 n3 n1 n4' 'n3 n4 n2 n1' 'n4 n1 n3 n2') round name began
	rm -f n?.us
	for ((round = 0; round < rounds; round++)); do
		for name in ${orders[round % 4]}; do
			sleep "0.$((10 * pause_ms + RANDOM % 200))" # out of step with the kernel's tick
			began=${EPOCHREALTIME/./}
			run_on "$name" true
			echo $((${EPOCHREALTIME/./} - began)) >>"$name.us"
		done
	done
}

# median_interval prints the median of its input, and the two values between which that lies with 95% confidence.
median_interval() {
	sort -g | awk '{ x[NR] = $1 } END {
		low = int((NR + 1) / 2 - 0.98 * sqrt(NR))
		printf "%.3f %.3f %.3f\n", (x[int((NR + 1) / 2)] + x[int(NR / 2) + 1]) / 2, x[low], x[NR + 1 - low] }'
}

median_ms() { median_interval <"$1.us" | awk '{ printf "%.1f", $1 / 1000 }'; }

# report NODE WHAT sets $ratio, $low and $high from that node's time over n2's in each round.
report() {
	read -r ratio low high < <(paste "$1.us" n2.us | awk '{ print $1 / $2 }' | median_interval)
	echo "COST   $2: $(median_ms "$1") ms, a ratio of $ratio (95%: $low to $high)."
}

# compare WHAT TARGET
compare() {
	local ratio low high
	time_launches
	echo "COST srun true $1, in $rounds rounds, takes $(median_ms n2) ms with no plugin."
	report n1 "With stepwatt, whose target is $2"
	at_most "$ratio" "$2" || missed=1
	report n3 "With Slurm's pm_counters"
	report n4 'With no plugin again'
	between 1 "$low - 0.005" "$high + 0.005" || missed=1
}

# stepd_mebibytes NODE is the mean proportional set size of the slurmstepds of its job's numbered steps.
stepd_mebibytes() {
	pgrep -f "^slurmstepd: \\[${job[$1]}\\.[0-9]" | sed 's|.*|/proc/&/smaps_rollup|' |
		xargs cat | awk '/^Pss:/ { kib += $2; n++ } END { print kib / n / 1024 }'
}

compare_memory() {
	local name added
	for name in n1 n2; do
		for _ in {1..8}; do run_on $name sleep inf & done
		eventually gives 8 pgrep -cf "^slurmstepd: \\[${job[$name]}\\.[0-9]"
	done
	sleep 3
	added=$(calc "$(stepd_mebibytes n1) - $(stepd_mebibytes n2)")
	printf 'COST The plugin adds %.2f MiB (PSS) to each of 8 slurmstepds.\n' "$added"
	at_most "$added" 3 || missed=1
}

conf DebugFlags=NO_CONF_HASH
simulate_host rapl cray-node
install -d -o archivist /run/lab/archive
bill_by node '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
start_database
mkdir -p /var/spool/slurmctld

gres=()
pause_ms=100 # before each launch, for the last one's slurmstepds to go
start_nodes
compare 'as a job of its own on a node with no GPU' 1.02
start_jobs
compare 'inside a job on a node with no GPU' 1.02
end_jobs
stop_nodes

gres=(--gres=gpu:1)
pause_ms=500 # quicker launches would spend the counter's budget, and then not have to wait for its reads
four_gpus nvidia
start_nodes gpu:4
compare 'as a job of its own' 1.02
start_jobs
compare 'inside a job' 1.03
compare_memory
end_jobs

# None of that counts unless everything was really on.
record "$(sacct -a -n -X -N n1 -o JobIDRaw | tail -n 1 | xargs)" '.gpu_joules > 0 and .host_joules > 0'
eventually status '.archive | .records_waiting == 0 and .problem == null'
equal $missed 0
