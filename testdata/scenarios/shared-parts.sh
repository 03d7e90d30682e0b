# MIG instances, MI250 dies and MI300 partitions: several of Slurm's GPUs on one sensor.
gpusim add nvidia0 mig=3,4
gpusim add renderD128 model=mi250
gpusim add renderD129 model=mi250 secondary=1
gpusim add renderD130 model=mi300x partitions=4
cat >/etc/slurm/gres.conf <<END
Name=gpu Type=3g MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[10-11]
Name=gpu Type=4g MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[20-21]
Name=gpu Type=die File=/dev/dri/renderD[128-129]
Name=gpu Type=cpx File=/dev/dri/renderD[130-133]
END
node n1 gpu:3g:1,gpu:4g:1,gpu:die:2,gpu:cpx:4
start_sidecar
cluster_up
status '[.gpus[].files | length] | sort == [1, 2, 4]'

hold() { eventually step_runs "$(sbatch "--gres=gpu:$1" --wrap 'srun sleep 1000').0"; }
load() { SLURM_JOB_ID=$1 gpusim burn "$2" 3 "$3"; }
SLACK=60 # jobs wait here, idle, for each other

say "jobs on different parts"
for gres in 3g:1 4g:1 die:1 die:1 cpx:1 cpx:3; do hold $gres; done
load 101 696 nvidia0
load 102 496 renderD128
load 103 596 renderD130
scancel 1 2 3 5 6
eventually no_jobs --jobs 1,2,3,5,6
billed 1 "$(calc "$(truth 101.batch) * 3 / 7")"
billed 2.0 "$(calc "$(truth 101.batch) * 4 / 7")"
billed 3 "$(calc "$(truth 102.batch) / 2")"
billed 5 "$(calc "$(truth 103.batch) / 4")"
billed 6 "$(calc "$(truth 103.batch) * 3 / 4")"

say "a job alone on the die that reports nothing gets the package"
eventually step_runs 4.0
status '.steps[] | select(.step == "0") | .sensors[0].indexes == [3]'
load 104 496 renderD128
scancel 4
SLACK=120 billed 4 "$(calc "$(truth 102.batch) / 2 + $(truth 104.batch)")"

say "one job's steps on different parts"
sbatch -n 2 --gres=gpu:cpx:4 --wrap 'for parts in 1 3; do srun -n 1 --exact --gres=gpu:cpx:$parts sleep 1000 & sleep 1; done; wait'
eventually step_runs 7.0
eventually step_runs 7.1
load 105 596 renderD130
scancel 7
billed 7 "$(truth 105.batch)"
equal "$(for step in 0 1; do calc "int(4 * $(charged 7.$step) / $(charged 7) + 0.5)"; done | sort | xargs)" "1 3"
for job in 1 4 5; do eventually record $job '.sensors[0].method == "estimated share"'; done
