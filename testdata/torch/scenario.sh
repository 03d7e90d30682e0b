# shellcheck shell=bash
# `make test-torch` runs this in the lab, with a real PyTorch.
four_gpus nvidia
configure '[trace]' 'enabled = true'
start_sidecar
cluster_up
mkdir -m 777 /run/lab/out
cd /run/lab/out || exit
sbatch --gres=gpu:1 --stepwatt=trace --output=log --wrap 'srun /opt/lab/share/bin/python /opt/lab/data/train.py'
polling 1 1
stepwatt ps

say "a duration, with a power edge in it"
trace 1 --duration 6s --shapes --stacks --memory >said &
eventually processes '.[0].state == "recording"'
sleep 5 # the warm-up, and some of the window
touch raise-power
wait $!
cat said
edge_is_in_place "$(head -n 1 said)"
jq -e '.traceEvents | any(.args["Input Dims"]?) and any(.cat == "python_function")' "$(head -n 1 said)"

say "iterations, from where a login node would ask"
polling 1 1
srun --overlap --jobid=1 -N1 -n1 stepwatt trace 1.0 --iterations 3 | tee said
equal "$(grep -c 'iteration .* 300 W' said)" 3
jq -e '.traceEvents | map(select(.name // "" | startswith("Optimizer.step"))) | length == 3' "$(head -n 1 said)"

say "the job is none the worse, even for a sidecar that stops"
stop_sidecar
sleep 2
touch stop
drained_of_jobs
eventually gives COMPLETED sacct -nXP -j 1 -o State
