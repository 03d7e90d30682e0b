# A bound on slowdown is a clock ceiling, which leaves alone --gpu-freq and a site that has not allowed it.
four_gpus nvidia
power
start_sidecar
cluster_up

say "it is off until the site allows it"
gpusim admin nvidia0 ceiling 1200
gives 1200/0/0/0 srun --gres=gpu:1 --stepwatt=slowdown=10 controls.sh ceiling 2>said
grep '^stepwatt: slowdown=10' said
drained_of_jobs
gives '' writes
gpusim admin nvidia0 ceiling 0

say "one lock, and one reset"
power 'allow_slowdown = true'
gives 1290/0/0/0 srun --gres=gpu:1 --stepwatt=slowdown=10 sh -c 'controls.sh ceiling; gpusim work 344 1'
eventually ceilings_are 0/0/0/0
drained_of_jobs
gives $'nvidia0 ceiling 1290 ok 1600\nnvidia0 ceiling 0 ok 1600' writes
near "$(awk '{ print ($5 - $4) / ($7 - $6) }' /run/lab/truth)" 329.7 0.1
eventually record 2 .end
stepwatt show 2 | grep -F '1,290 MHz (slowdown=10) on GPU 0'

say "with a cap, in a batch job"
occupy --gres=gpu:2 --stepwatt=slowdown=20,power-cap=300
ceilings_are 1185/1185/0/0
limits_are 300/300/400/400
vacate "$job"
eventually ceilings_are 0/0/0/0
limits_become 400/400/400/400

say "--gpu-freq"
forget_writes
srun --gres=gpu:1 --gpu-freq=low --stepwatt=slowdown=10 true 2>said
grep '^stepwatt: slowdown=10.*gpu-freq' said
drained_of_jobs
sbatch --wait --gres=gpu:1 --gpu-freq=low --stepwatt=slowdown=10 --wrap 'srun true'
drained_of_jobs
gives '' writes

say "GpuFreqDef"
conf GpuFreqDef=high
restart_slurm
srun --gres=gpu:1 --stepwatt=slowdown=10 true 2>said
grep '^stepwatt: slowdown=10.*GpuFreqDef' said
all_nodes_idle
gives '' writes
