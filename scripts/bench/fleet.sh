# shellcheck shell=bash
# Runs in the lab: `top --cluster` over 1,000 nodes, whose files are copies of one node's with 8 jobs on 8 GPUs.
eight_gpus
archive=/run/lab/archive
mkdir $archive && chown archivist $archive
configure '[archive]' "dir = \"$archive\"" 'user = "archivist"' '[access]' 'group = "admins"'
start_sidecar
cluster_up
for _ in {1..8}; do sbatch --gres=gpu:1 --wrap 'gpusim burn 300 1000'; done
eventually jq -e '.job_count == 8' $archive/nodes/n1@lab.json
stop_sidecar
scancel --user=user1
drained_of_jobs

# Each copy has a node and jobs of its own.
for original in "$archive"/{nodes,admin/running,records/*/running}/n1@lab.*; do
	awk -v original="$original" '{ text = text $0 "\n" } END {
		for (n = 2; n <= 1000; n++) {
			copy = text; path = original
			gsub(/"node":"n1"/, "\"node\":\"n" n "\"", copy)
			gsub(/"job":/, "&" n, copy)
			sub(/n1@/, "n" n "@", path)
			printf "%s", copy >path; close(path)
		}
	}' "$original"
done

TIMEFORMAT=%R
# worst USER ARGS... is the longest of five runs, in seconds.
worst() {
	for _ in {1..5}; do
		find $archive -name '*@lab.json*' -exec touch {} + # so that no node falls silent meanwhile
		{ time as "$1" stepwatt "${@:2}" --socket /nowhere >shown; } 2>&1
	done | sort -n | tail -n 1
}
missed=0
for user in admin1 user1 user2; do
	took=$(worst $user top --cluster)
	grep '1,000 nodes, 0 silent' shown
	equal "$(grep -c '^[0-9_]* \+user1 ' shown)" "$([[ $user == user2 ]] && echo 0 || echo 8000)"
	echo "COST top --cluster over 1,000 nodes and 8,000 jobs of user1's, as $user: at worst $took s (target: 1 s)."
	[[ $(calc "$took < 1") == 1 ]] || missed=1
done
took=$(worst admin1 show 5001)
grep '^Job 5001' shown
echo "COST show of one of those running jobs, as admin1: at worst $took s."
equal $missed 0
