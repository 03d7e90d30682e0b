# A cap holds on every node of a job, on NVIDIA and on AMD.
two_nodes
on n2 gpusim driver
power
start_sidecar n1
start_sidecar n2
cluster_up
task='echo "$SLURMD_NODENAME $(controls.sh limit)"'
lifted() {
	limits_become 400/400
	limits_become 300/300 n2
	drained_of_jobs
}

say "srun"
equal "$(srun -N 2 --gres=gpu:1 --stepwatt=power-cap=50% sh -c "$task" | sort | xargs)" 'n1 200/400 n2 150/300'
lifted

say "sbatch, with a step on the node that does not run the script"
sbatch --wait -N 2 --gres=gpu:2 --output=out --stepwatt=power-cap=250 --wrap "$task; srun -N 1 -w n2 sh -c '$task'"
equal "$(xargs <out)" 'n1 250/250 n2 250/250'
lifted

say "a job's cap holds where it runs no step, as for a program started by ssh"
occupy -N 2 --gres=gpu:1 --stepwatt=power-cap=220
limits_are 220/400
limits_become 220/300 n2
vacate "$job"
lifted
all_nodes_idle
