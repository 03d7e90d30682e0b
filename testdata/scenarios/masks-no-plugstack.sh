# With no SPANK hooks, the device cgroup alone says whose GPUs are whose.
four_gpus nvidia
rm /etc/slurm/plugstack.conf
start_sidecar
cluster_up
gpusim set nvidia3 watts=650

say "jobs side by side"
sbatch --gres=gpu:1 --wrap 'gpusim burn 200 3'
sbatch --gres=gpu:2 --wrap 'srun gpusim burn 400 3'
sbatch --wrap 'sleep 2'
for row in 1 1.batch 2 2.0; do billed $row; done
equal "$(charged 3)" 0

say "with no ConstrainDevices either, nothing is guessed"
sed -i /ConstrainDevices/d /etc/slurm/cgroup.conf
restart_slurm
srun --gres=gpu:1 gpusim burn 200 1 nvidia0
equal "$(charged 4)" 0
complaints 4 | grep 'cannot tell which GPUs'
