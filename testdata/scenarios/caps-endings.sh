# A cap is lifted however its job or step ends. scripts/bench/caps.sh measures how soon.
for minor in 0 1 2; do gpusim add nvidia$minor; done
printf '%s\n' 'Name=gpu Type=timed File=/dev/nvidia0' 'Name=gpu Type=other File=/dev/nvidia[1-2]' >/etc/slurm/gres.conf
node n1 gpu:timed:1,gpu:other:2
power
start_sidecar
cluster_up
limit_becomes() { eventually gives "$2" gpusim get "$1" limit; }

say "a time limit, which slurmctld checks twice a minute"
occupy --gres=gpu:timed:1 --time=1 --stepwatt=power-cap=150
limits_are 150/400/400
scontrol update JobId=1 EndTime=now+1

say "scancel"
occupy --gres=gpu:other:1 --stepwatt=power-cap=250
gives 250 gpusim get nvidia1 limit
vacate "$job"
limit_becomes nvidia1 400

say "a requeue"
occupy --gres=gpu:other:1 --requeue --stepwatt=power-cap=250
gives 250 gpusim get nvidia1 limit
scontrol requeuehold "$job"
limit_becomes nvidia1 400
vacate "$job"

say "a killed slurmstepd, in a job that goes on"
occupy --gres=gpu:other:1
srun --jobid="$job" --overlap --stepwatt=power-cap=250 sleep 1000 &
limit_becomes nvidia1 250
kill -KILL "$(stepd "$job.0")"
limit_becomes nvidia1 400
vacate "$job"

say "a killed sidecar, which comes back to one job that has ended and one that has not"
occupy --gres=gpu:other:1 --stepwatt=power-cap=250
ended=$job
occupy --gres=gpu:other:1 --stepwatt=power-cap=200
gives 250 gpusim get nvidia1 limit
stop_sidecar KILL
vacate "$ended"
start_sidecar
limit_becomes nvidia1 400
# It lifts every cap first, and then puts back those of the jobs that still run.
eventually eval 'stepwatt status | grep -F "/dev/nvidia2 at 200 W (job)"'
limit_becomes nvidia2 200
gives 400 gpusim get nvidia1 limit
gives 400 eval 'stepwatt power --json | jq "[.gpus[].baseline_watts] | min"'
vacate "$job"

say "the job with the time limit"
PATIENCE=60 limits_become 400/400/400
eventually eval 'rows | grep "^1|TIMEOUT"'
