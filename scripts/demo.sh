# shellcheck shell=bash
# `make demo` runs this in the lab.
echo "This is real Slurm $SLURM_RELEASE with stepwatt, on a private machine. Its four A100s and its meters are SIMULATED."
four_gpus nvidia
simulate_host rapl cray-node
govern 'mode = "enforce"'
start_sidecar
cluster_up

show() {
	printf '\n$ %s\n' "$1"
	eval "$1"
}

show "sbatch --gres=gpu:1 --wrap 'gpusim burn 300 6'"
show "sbatch --gres=gpu:2 --wrap 'srun gpusim burn 150 3; srun gpusim burn 500 2'"
show "sbatch --wrap 'sleep 4'  # no GPUs"
eventually step_runs 1.batch
sleep 2
show 'stepwatt status'
drained_of_jobs

printf '\n%-10s %18s %12s\n' JobID 'sacct ConsumedEnergy' 'true joules'
for row in 1 1.batch 2 2.0 2.1 3; do
	pattern=$row
	[[ $row == *.* ]] || pattern="${row}[.].*"
	printf '%-10s %20d %12.0f\n' $row "$(charged $row)" "$(truth "$pattern" || echo 0)"
done
printf '\n%s\n%s\n' "The true joules are the simulator's, while the load ran. A job also pays for its GPUs' idling, at $(idle_watts) W," \
	"while Slurm starts and ends it. An A100's counter moves every 100 ms, which can hide that much at each edge."

eventually record 2 .end
show 'stepwatt show 2'

printf '\n%s\n' "So far sacct has had the GPUs' energy alone. With basis = \"node\", it also has each job's share of the host." \
	"A job with no GPU and a job with one now share the node:"
bill_by node '[governor]' 'mode = "enforce"' >/dev/null
show "sbatch -c 32 --wrap 'hostsim spin 5'  # keeps a CPU busy"
show "sbatch -c 8 --gres=gpu:1 --wrap 'gpusim burn 300 6'"
drained_of_jobs
printf '\n%-10s %18s %12s %12s\n' JobID 'sacct ConsumedEnergy' 'GPU joules' 'host joules'
for job in 4 5; do
	eventually record $job .end
	printf '%-10s %20d %12.0f %12.0f\n' $job "$(charged $job)" "$(record $job .gpu_joules)" "$(record $job .host_joules)"
done
read -r from until <<<"$({ span 4 && span 5; } | xargs -n 1 | sort | sed -n '1p; $p' | xargs)"
printf '\n%s\n%s\n' "The whole node used $(printf %.0f "$(hostsim joules node "$from" "$until")") J meanwhile. Slurm's own node plugins would bill each job nearly all of that." \
	"Here, what neither job held or did, such as three idle GPUs, is unallocated."
show 'stepwatt show 4'

printf '\n%s\n' "The governor looks before a step starts. A dead job's process will keep GPU 0 for four more seconds:"
MEGABYTES=30000 gpusim burn 200 4 nvidia0 &
show 'srun --quiet --gres=gpu:1 --stepwatt=gpu-mem=10G,item-gpu-mem=2G,batch=4-64 printenv STEPWATT_BATCH'
printf '\n%s\n' "Now GPU 0 falls off the bus:"
drained_of_jobs
gpusim set nvidia0 fault=lost
show 'srun --quiet --gres=gpu:1 hostname || stepwatt check || true'
gpusim set nvidia0 fault=none
stop_sidecar

printf '\n%s\n' "With that GPU mended and power caps enabled, the same work runs without a cap and with one." \
	"The simulator's GPUs obey a simple model, so these are not real savings: docs/guides/power.md has those."
power
start_sidecar
drained_of_jobs
show "plain=\$(sbatch --wait --gres=gpu:1 --wrap 'gpusim work 340 4')"
drained_of_jobs
show "capped=\$(sbatch --wait --gres=gpu:1 --stepwatt=power-cap=300 --wrap 'gpusim work 340 4')"
# shellcheck disable=SC2154 # show has set them
for job in "$plain" "$capped"; do eventually record "$job" .end; done
show "stepwatt diff $plain $capped"

printf '\n%s\n' "A sweep over the cap finds the best one. The deepest takes so long that it wastes energy."
show "sweep=\$(sbatch --wait --gres=gpu:1 --array=140,200,300,400 \\
    --wrap 'srun --stepwatt=power-cap=\$SLURM_ARRAY_TASK_ID gpusim work 340 4')"
drained_of_jobs
eventually status '.jobs == []'
# shellcheck disable=SC2154
show "stepwatt compare $sweep"
