# A job's figure is the sum over its nodes, each with its own sidecar.
second_node
for minor in 1 0; do gpusim add nvidia$minor; done
for minor in 128 129; do on n2 gpusim add renderD$minor; done
cat >/etc/slurm/gres.conf <<END
NodeName=n1 Name=gpu File=/dev/nvidia[0-1]
NodeName=n2 Name=gpu File=/dev/dri/renderD[128-129]
END
node n1 gpu:2
node n2 gpu:2
start_sidecar n1
start_sidecar n2
cluster_up
gpusim set nvidia1 watts=650
on n2 gpusim set renderD129 watts=650

say "srun"
srun -N 2 --gres=gpu:1 sh -c 'gpusim burn $((200 + 200 * SLURM_NODEID)) 2'
equal "$(grep -c '^1.0 ' /run/lab/truth)" 2
for row in 1 1.extern 1.0; do billed $row; done

say "a batch job whose only step is on the second node"
sbatch -N 2 --gres=gpu:1 --wrap 'srun -N 1 -w n2 gpusim burn 500 2'
for row in 2 2.0; do billed $row; done
billed 2.batch 0
all_nodes_idle
