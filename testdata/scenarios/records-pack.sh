# The archive reads the same, for the same people, after it is packed; and pruning takes only old jobs.
four_gpus nvidia
archive=/run/lab/archive
mkdir $archive && chown archivist $archive
configure '[archive]' "dir = \"$archive\"" 'user = "archivist"' '[access]' 'group = "admins"'
start_sidecar
cluster_up
squashed=(setpriv --bounding-set '-dac_override,-dac_read_search,-chown,-fowner')
login() { as "$1" stepwatt show --socket /nowhere "${@:2}"; }
count() { stepwatt archive du --json | jq -r ".rows[] | select(.name == \"$1\") | .jobs"; }
has_own_record() { login admin1 "$1" --json | jq -e 'any(.step == null and .end != null)'; }
everything() {
	login user1 1 --json
	login user2 2_5 --json
	login admin1 1 --json
	login admin1 2_5 --json
	as admin1 stepwatt report -a -S now-1hour --by job --csv
	as admin1 stepwatt report -j 1 --by step --csv
}

srun --gres=gpu:1 --job-name=mine gpusim burn 300 1
as user2 sbatch --gres=gpu:1 --array=5 --wrap 'gpusim burn 100 1'
for job in 1 2; do
	charged $job
	eventually has_own_record $job
done
all_archived
everything >before

say "only the archive's user packs, or root as that user, and only old jobs"
complains 'run this as that user' as admin1 stepwatt archive pack --older-than 0
stepwatt archive pack | grep '^Packed 0 records'
as archivist stepwatt archive pack --older-than 0 --dry-run | grep '^Would pack 6 records of 2 jobs'
equal "$(count loose) $(count packed)" '2 0'
"${squashed[@]}" stepwatt archive pack --older-than 0 | grep '^Packed 6 records of 2 jobs'
equal "$(count loose) $(count packed)" '0 2'
stepwatt archive du --by user | grep -E '^user1 +1 +3 '
equal "$(find $archive -not -user archivist | sort | xargs)" "$archive/keys/2001 $archive/keys/2002"

say "it reads as before, and for the same people"
everything | diff before -
complains 'no record of job 1' login user2 1
complains 'no record of job 2' login user1 2_5
equal "$(as user2 find $archive -name '*.zip' 2>/dev/null || true)" ''

say "a job that runs through packing and pruning stays whole"
sbatch --gres=gpu:1 --wrap 'srun gpusim burn 200 1; until [ -f enough ]; do sleep 0.2; done'
eventually compgen -G "$archive/records/*/0/3/0.n1.*"
published() { grep -qrs '"job":3,' $archive/records/*/running; } # the pattern must be expanded at each try
eventually published
stepwatt archive pack --older-than 0 | grep '^Packed 1 record of 1 job'
complains 'give an age' stepwatt archive prune
stepwatt archive prune --older-than 1h | grep '^Deleted 0 records'
stepwatt archive prune --older-than 0 --dry-run | grep '^Would delete 6 records of 2 jobs'
login user1 1 | grep mine
as archivist stepwatt archive prune --older-than 0 | grep '^Deleted 6 records of 2 jobs'
for user in user1 admin1; do complains 'no record of job 1' login $user 1; done
touch enough
eventually has_own_record 3
all_archived
equal "$(login user1 3 --json | jq -r 'map(.step // "job") | sort | join(" ")')" '0 batch extern job'
