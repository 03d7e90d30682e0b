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
sbatch --wait -N 2 --gres=gpu:2 --output=out --error=err --stepwatt=power-cap=250 --wrap "$task; srun -N 1 -w n2 sh -c '$task'"
equal "$(xargs <out)" 'n1 250/250 n2 250/250'
lifted

say "a job's cap holds where it runs no step, as for a program started by ssh"
occupy -N 2 --gres=gpu:1 --stepwatt=power-cap=220
limits_are 220/400
limits_become 220/300 n2
vacate "$job"
lifted

say "with no extern step, an srun's cap does not become its job's"
conf PrologFlags=
restart_slurm
sbatch --wait -N 2 --gres=gpu:1 --output=out --error=err --wrap "srun -N 1 -w n2 --stepwatt=power-cap=200 sh -c '$task'
	srun -N 1 -w n2 timeout 20 sh -c 'until [ \$(controls.sh limit) = 300/300 ]; do sleep 0.1; done; $task'"
equal "$(xargs <out)" 'n2 200/300 n2 300/300'
lifted
all_nodes_idle
