# shellcheck shell=bash disable=SC2154
# Runs in the lab, with $plugin and $vendor set: four jobs side by side, each on a GPU that plays a trace.
four_gpus "$vendor"
if [[ $plugin == slurm ]]; then
	echo AutoDetect=rsmi >/etc/slurm/gres.conf
	conf AcctGatherEnergyType=acct_gather_energy/gpu
	: >/etc/slurm/plugstack.conf
else
	start_sidecar
fi
cluster_up

lengths=(2 3 5 8 13 20 45 90)
for i in 0 1 2 3; do
	name=nvidia$i
	[[ $vendor == nvidia ]] || name=renderD$((128 + i))
	gpusim play "$name" "/opt/lab/data/$vendor-$i.trace" &
	# A burn of 0 W adds nothing to the trace, and notes the truth.
	sbatch --gres=gpu:1 --wrap "for seconds in ${lengths[*]:2*i} ${lengths[*]:0:2*i}; do srun gpusim burn 0 \$seconds; done"
done
sleep 180
PATIENCE=600 drained_of_jobs

error() { calc "100 * sqrt((($(charged "$1") + 0) / $(truth "$2") - 1)^2)"; }
for job in 1 2 3 4; do
	error $job "${job}[.].*" >>jobs.errors
	for step in "${!lengths[@]}"; do error "$job.$step" "$job.$step" >>steps.errors; done
done

for kind in steps jobs; do
	read -r count median worst < <(sort -g $kind.errors | awk '{ e[NR] = $1 } END { print NR, (e[int((NR + 1) / 2)] + e[int(NR / 2) + 1]) / 2, e[NR] }')
	printf 'RESULT %-9s %-7s %-5s %6d %12.3g%% %11.3g%%\n' "$plugin" "$vendor" $kind "$count" "$median" "$worst"
	[[ $plugin == slurm ]] || echo "$median $worst" >>ours
done
[[ $plugin == stepwatt ]] || exit 0

while read -r median worst; do
	at_most "$median" 0.5
	at_most "$worst" 3
done <ours
