# slurmstepd still hears of each task's end, and reconnects after its moment under the user's uid.
four_gpus nvidia
start_sidecar
cluster_up

say "a failing task ends its step"
options=(-K)
at_least_release 26.05 && [[ $LAB_CGROUP == v2 ]] && options+=(--wait-for-children) # uses a signalfd
for _ in 1 2 3; do
	timed not srun "${options[@]}" -n 2 sh -c 'if [ $SLURM_PROCID = 0 ]; then sleep 1; sleep 60 & exit 3; fi; sleep 60'
	at_most "$took" 40
done

say "a dial that is refused is tried again"
srun --gres=gpu:1 gpusim burn 300 100 &
drawing nvidia0 304
stop_sidecar
touch /run/stepwatt/plugin.sock # refuses every dial
sleep 1
start_sidecar
pkill -x gpusim
billed 4.0
