# Job rows, the gate and the summary with a private /tmp for each job.
printf 'AutoBasePath=true\nBasePath=/run/lab/private\n' >/etc/slurm/job_container.conf
mount --make-rshared /run
if at_least_release 25.11; then conf NamespaceType=namespace/tmpfs; else conf JobContainerType=job_container/tmpfs; fi
touch /tmp/outside
rows_gate_and_summary 'test ! -e /tmp/outside'
