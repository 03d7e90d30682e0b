# shellcheck shell=bash disable=SC2016
# Jobs that several scenarios run.

# rows_gate_and_summary CHECK tries all three on a sharded GPU, and runs the check in a batch script.
rows_gate_and_summary() {
	local job holder
	sharded_gpu
	govern 'mode = "enforce"'
	start_sidecar
	cluster_up
	mkdir -m 777 /run/lab/out
	cd /run/lab/out || return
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
