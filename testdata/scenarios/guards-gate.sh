# A task that waits at the gate is never left there. This library never opens it.
four_gpus nvidia
cp /opt/lab/faulty/libstepwatt.so /run/lab/plugins/
cluster_up

waiting_task() { pgrep -u user1 -P "$(stepd "$1")"; }

say "the wait has a deadline of its own"
timed srun true
at_most 1 "$took"
at_most "$took" $((5 * slowness))

say "a task ends with its slurmstepd, without running"
srun touch ran 2>/dev/null &
eventually waiting_task 2.0
task=$(waiting_task 2.0)
kill -KILL "$(stepd 2.0)"
eventually not test -e "/proc/$task"
not test -e ran
scancel 2

say "a signal ends the wait"
srun touch ran 2>/dev/null &
eventually waiting_task 3.0
kill -TERM "$(waiting_task 3.0)"
not wait $!
not test -e ran
