# Jobs that share a GPU by shards or MPS add up to it.
sharded_gpu
start_sidecar
cluster_up

# Jobs hold the GPU until they are told to end. The load is the scenario's, so that its timing is known.
hold() {
	local job
	job=$(sbatch "--gres=$1" --wrap "${2:-} srun gpusim burn 0 1000 nvidia0")
	eventually step_runs "$job.0" >&2
	eventually gives "$(status '[.steps[] | select(.step == "0")] | length')" pgrep -cx gpusim
}
SLACK=60 # jobs wait here, idle, for each other
load() { SLURM_JOB_ID=$1 gpusim burn 796 "$2" nvidia0; }
finish() {
	scancel "$@"
	eventually no_jobs --jobs "$(tr ' ' , <<<"$*")"
}

say "by shards, and anew from the instant that a job comes or goes"
hold shard:2
load 101 1
hold shard:6 SLURM_SHARDS_ON_NODE=1
load 102 3
stop_sidecar
start_sidecar
finish 1
load 103 1
finish 2
for row in 1 1.0; do billed $row "$(calc "$(truth 101.batch) + $(truth 102.batch) / 4")"; done
for row in 2 2.0; do billed $row "$(calc "$(truth 103.batch) + $(truth 102.batch) * 3 / 4")"; done
near $(($(charged 1) + $(charged 2))) "$(gpu nvidia0 .job_joules)" 0 1
near "$(gpu nvidia0 .joules)" "$(gpusim get nvidia0 joules)" 0.5 $((10 * slowness))
eventually record 2 '.sensors[0].method == "estimated share"'

say "by measured activity, where every job shows some"
hold shard:4 BUSY=60
hold shard:4 BUSY=20
eventually status '[.steps[] | select(.step == "0") | .watts] == [3, 1]'
load 104 4
finish 3 4
billed 3 "$(calc "$(truth 104.batch) * 3 / 4")"
billed 4 "$(calc "$(truth 104.batch) / 4")"
at_most "$(gpusim get nvidia0 process_lists)" "$(status .uptime_seconds) / 2"

say "by MPS percentage"
sed -i 's/Name=shard Count=8/Name=mps Count=100/' /etc/slurm/gres.conf
sed -i 's/shard:8/mps:100/; s/gpu,shard/gpu,mps/' /etc/slurm/slurm.conf
restart_slurm
hold mps:20
hold mps:60 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=1
load 105 3
finish 5 6
billed 5 "$(calc "$(truth 105.batch) / 4")"
billed 6 "$(calc "$(truth 105.batch) * 3 / 4")"
