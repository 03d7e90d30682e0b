# Job rows, the gate and the summary with a private /tmp for each job, and with steps managed by slurmstepd.
sharded_gpu
govern 'mode = "enforce"'
start_sidecar
printf 'AutoBasePath=true\nBasePath=/run/lab/private\n' >/etc/slurm/job_container.conf
mount --make-rshared /run
if at_least_release 25.11; then conf NamespaceType=namespace/tmpfs; else conf JobContainerType=job_container/tmpfs; fi
cluster_up
mkdir -m 777 /run/lab/out
cd /run/lab/out
touch /tmp/outside

# try_jobs CHECK runs the check in a batch script.
try_jobs() {
	local job holder
	job=$(sbatch --gres=shard:8 --stepwatt=summary,gpu-mem=10G,item-gpu-mem=2G,batch=4-64 --output=out --wrap \
		"$1 && gpusim burn 200 1 && srun sh -c 'echo batch=\$STEPWATT_BATCH; gpusim burn 300 2'")
	for row in "$job"{,.batch,.0}; do billed "$row"; done
	cat out
	grep -x batch=15 out
	equal "$(grep -c "^stepwatt: job $job used" out)" 1

	not srun --gres=shard:1 --stepwatt=gpu-mem=41G true 2>said
	grep '^stepwatt: refused' said
	holder=$(sbatch --gres=shard:1 --stepwatt=gpu-mem=30G --wrap 'srun sleep 1000')
	holds "$holder.0"
	srun --gres=shard:1 --stepwatt=gpu-mem=20G true &
	waits $((holder + 1)).0
	scancel "$holder"
	wait $!
	all_nodes_idle
}

say "a private /tmp"
try_jobs 'test ! -e /tmp/outside'

if at_least_release 24.05; then
	say "and enable_stepmgr"
	conf SlurmctldParameters=enable_stepmgr
	restart_slurm
	try_jobs 'test "$SLURM_STEPMGR" = n1'
fi
