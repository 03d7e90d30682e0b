# shellcheck shell=bash
# Runs in the lab: report --by step with an archive, over a job whose steps are copies of one real step.
four_gpus nvidia
mkdir /run/lab/archive && chown archivist /run/lab/archive
configure '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
start_sidecar
cluster_up
srun --gres=gpu:1 gpusim burn 300 1
charged 1
eventually compgen -G '/run/lab/archive/records/*/0/1/0.n1.*'
all_archived
file=$(compgen -G '/run/lab/archive/records/*/0/1/0.n1.*')
record=$(<"$file")
columns=$(sql "SELECT GROUP_CONCAT(CONCAT('\`', column_name, '\`')) FROM information_schema.columns
	WHERE table_name = 'lab_step_table'")
have=1

# grow_to STEPS
grow_to() {
	sql "INSERT INTO lab_step_table ($columns) SELECT ${columns/\`id_step\`/seq}
		FROM lab_step_table, seq_${have}_to_$(($1 - 1)) WHERE id_step = 0"
	for (( ; have < $1; have++)); do
		echo "${record/'"step":"0"'/\"step\":\"$have\"}" >"${file%/*}/$have.${file##*/0.}"
	done
}

# measure sets best to the least of three times, in seconds. Every step must have been found in the archive.
measure() {
	local began
	: >seconds
	for _ in 1 2 3; do
		began=$EPOCHREALTIME
		stepwatt report -j 1 --by step -nP >rows 2>notes
		calc "$EPOCHREALTIME - $began" >>seconds
		equal "$(wc -l <rows)$(<notes)" "$have"
	done
	best=$(sort -n seconds | sed -n 1p)
}

grow_to 2000
measure
few=$best
grow_to 20000
measure
echo "COST report --by step with an archive: $few s for 2,000 steps, and $best s for 20,000:" \
	"$(calc "$best / $few") times as long."
at_most "$best" "$(calc "12 * $few")"
