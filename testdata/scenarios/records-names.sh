# A job has its own name on every node, and is not mistaken for an earlier one that had its id.
# only on: 22.05 24.11
two_nodes
# Only backfill starts heterogeneous jobs
conf SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
mkdir /run/lab/archive && chown archivist /run/lab/archive
configure '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
start_sidecar n1
start_sidecar n2
cluster_up
# With no configuration, it does not read the archive.
n2_record() { on n2 stepwatt show "$1" --config /dev/null --json | jq -er ".[0] | select(.end) | $2"; }
on_n2() { eventually n2_record "$@"; }
archived() { as user1 stepwatt show --socket /nowhere "$@"; }
# named STEP NAME waits until sacct and show both give the step this name.
named() {
	eventually eval "sacct -nP -j ${1%.*} -o JobIDRaw,JobName | grep -Fx '$1|$2'"
	eventually eval "archived $1 | grep -x 'Name: *$2'"
}

say "an array's task, on the node that does not run its script"
sbatch -N 2 --gres=gpu:1 -J train --array=2 --wrap 'srun -J prepare --export=NONE /bin/true; srun -J fit true
	srun --export=NONE /bin/echo; srun -J train true'
charged 1
on_n2 1 '[.name, .array_task, .cluster] == ["train", "1_2", "lab"]'
on_n2 1.0 '.name == "prepare"'
named 1.batch batch
named 1.0 prepare
named 1.2 echo
named 1.3 train
on_n2 1.2 '[.name, .step_name] == ["train", "echo"]'
if at_least_release 23.02; then
	equal "$(date -d "$(n2_record 1 .job_start)" +%s)" "$(SLURM_TIME_FORMAT=%s sacct -nXP -j 1 -o Start)"
fi
if at_least_release 25.11; then
	equal "$(n2_record 1 .sluid)" "$(record 1 .sluid)"
fi
eventually eval 'archived 1_2 | grep -E "^1_2\.1 +fit "'
for id in 1_2 1_2.1; do
	# shellcheck disable=SC2046
	as user1 $(on n2 stepwatt show 1${id#1_2} --config /dev/null | sed -n "s/.*sacct's total: //p") | grep "^$id "
done

say "under salloc, and with srun alone"
salloc -N 2 -J outer srun -J inner true
on_n2 2 '.name == "outer"'
on_n2 2.0 '.name == "inner"'
named 2.0 inner
srun -w n2 -J alone --export=ALL,SLURM_STEPWATT_JOB_NAME=1:train,SLURM_STEPWATT_ARRAY_TASK=1:1_2 true
named 3.0 alone
on_n2 3 '.name == "alone" and .array_task == null'

say "a heterogeneous job's component"
printf '%s\n' '#!/bin/bash' '#SBATCH -J ha -w n1' '#SBATCH hetjob' '#SBATCH -J hb -w n2' \
	'srun --het-group=1 -J only true' 'srun echo : id' >job
sbatch job
on_n2 5 '.name == "hb"'
named 5.0 only
named 4.1 echo
named 5.1 id
eventually eval "archived 4 | grep -x 'Job 4+0'" # its own record comes after its steps'
eventually eval "archived 4+1 | grep -x 'Job 4+1'" # only sacct knows which id that is
srun -J sa -w n2 true : -J sb -w n1 true
on_n2 6 '.name == "sa"'
eventually record 7 '.name == "sb"'
named 6.0 sa
named 7.0 sb
archived 7.0 | grep -Fx 'Step 6+1.0'
for id in 6+0 6+1; do
	eventually gives $id eval "stepwatt report -j $id -nP | cut -d'|' -f1"
done

say "a step from outside does not name its job"
salloc -J held -w n2 --no-shell
srun --jobid 8 -J peek true
scancel 8
on_n2 8 '(.name // "") == ""'
on n2 stepwatt show 8 --config /dev/null >shown
not grep '^Name:' shown

say "status names a job and its steps, for their owner alone"
sbatch -w n1 -J waiting --wrap 'srun sleep 1000'
eventually eval 'as user1 stepwatt status | grep -E "^9\.0 .* waiting +sleep "'
as user2 stepwatt status >shown
not grep -E 'waiting|sleep' shown
scancel 9

say "slurmctld loses its state"
drained_of_jobs
for name in n1 n2 slurmctld; do stop_daemon $name; done
rm -rf /var/spool/slurmctld/* /var/spool/n[12]/*
conf FirstJobId=3
start_slurm
equal "$(sbatch -w n1 -J later --wrap true)" 3
eventually eval 'archived 3 | grep "^Name: *later"'
archived 3 | tee shown
equal "$(grep -c '^Job 3$' shown)" 2
not grep 'together used' shown

say "advice leads to the job that is shown, and not to a later one with its id"
equal "$(sbatch -w n1 -J newer --array=0 --wrap true)" 4
eventually eval 'as user1 stepwatt report -j 4 | grep "^4_0 *newer "'
eventually eval 'archived 4 | grep "^Name: *newer"'
# shellcheck disable=SC2046
advised() { as user1 $(archived 4 | sed -n "s/.*$1.*For all of them: //p") -nP | cut -d'|' -f2 | sort | xargs; }
equal "$(advised 'heterogeneous job')" 'ha hb'
equal "$(advised 'task of an array')" newer
