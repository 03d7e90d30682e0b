# shellcheck shell=bash
# Runs in the lab: what the archive adds to a report over 10,000 jobs, whose rows and records are copies of one job's.
four_gpus nvidia
simulate_host rapl acpi
mkdir /run/lab/archive && chown archivist /run/lab/archive
bill_by node '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
start_sidecar
cluster_up
eventually status '.host.node_watts > 0'
srun --gres=gpu:1 gpusim burn 300 2
charged 1
all_archived
jobs=10000

columns=$(sql "SELECT GROUP_CONCAT(CONCAT('\`', column_name, '\`')) FROM information_schema.columns WHERE table_name = 'lab_job_table'")
changed=${columns/\`job_db_inx\`/seq}
sql "INSERT INTO lab_job_table ($columns) SELECT ${changed/\`id_job\`/seq} FROM lab_job_table, seq_2_to_$jobs"
original=$(echo /run/lab/archive/records/*/0/1/job.*.json)
seq 2 $jobs | awk -v folder="${original%/0/1/*}" '{ print folder "/" int($1 / 1000) "/" $1 }' >folders
xargs mkdir -p <folders
# shellcheck disable=SC2016
sed 's|$|/job.n1.1.json|' folders | xargs -n 500 sh -c 'tee "$@" <"$0" >/dev/null' "$original"

TIMEFORMAT=%R
without=$({ time stepwatt report -a -S now-1hour --by job --csv --no-archive >without.csv 2>notes; } 2>&1)
with=$({ time stepwatt report -a -S now-1hour --by job --csv >with.csv 2>notes; } 2>&1)
echo "COST report --by job over $jobs jobs: $without s without the archive, and $with s with it in memory."
equal "$(grep -c ',node,0,[0-9]*,[0-9.]*,[0-9.]*,0,0,0,0$' with.csv)" $jobs
