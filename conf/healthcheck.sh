#!/bin/sh
# Drains a node that has a broken GPU. A governor that enforces refuses jobs there at once, so without this the node
# would be handed the whole queue, and fail it job by job.
#
# slurm.conf:   HealthCheckProgram=/etc/slurm/healthcheck.sh
#               HealthCheckInterval=30
#               Epilog=/etc/slurm/healthcheck.sh    (or call it from yours: the first refused job is then the last)
# With NHC:     * || check_cmd_status -t 10 -r 0 stepwatt check    (this also drains while the sidecar is down)
PATH=$PATH:/usr/local/bin:/usr/bin

reason=$(stepwatt check 2>&1)
if [ $? = 1 ]; then
	scontrol update NodeName="${SLURMD_NODENAME:-$(hostname -s)}" State=DRAIN Reason="$reason"
fi
exit 0 # a failing Epilog would drain the node for any reason
