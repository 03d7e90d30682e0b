# shellcheck shell=bash disable=SC2154
# Runs in the lab: a read over the socket among many steps, beside a flood of the status socket, and on slow GPUs.
# Host sensors and the archive are on.
eight_gpus
simulate_host rapl cray-node
install -d -o archivist /run/lab/archive
bill_by node '[archive]' 'dir = "/run/lab/archive"' 'user = "archivist"'
ulimit -n 16384
missed=0
# measure WHAT ARG... runs stepload on a new sidecar, and leaves its figures in $median and $p99.
measure() {
	rm -f /var/lib/stepwatt/*
	start_sidecar
	eventually status '.host.node_watts > 0'
	read -r median p99 < <(stepload "${@:2}")
	stop_sidecar
	echo "COST $1: median $median ms, p99 $p99 ms."
}

measure "A read among 256 steps of 64 jobs, with the GPUs' own calls" reads 256 64

# About one read in six calls the GPU, which takes milliseconds. The targets are for the sidecar's own part.
for minor in {0..7}; do gpusim set nvidia"$minor" latency=-1; done
measure "For comparison, a request that has no step and reads nothing" bare
for jobs in 8 64 0; do
	measure "A read among 256 steps of $((jobs ? jobs : 256)) jobs" reads 256 $((jobs ? jobs : 256))
	at_most "$p99" 0.3 || missed=1
	measure "A read among 2,560 steps of $((jobs ? jobs : 2560)) jobs" reads 2560 $((jobs ? jobs : 2560))
	at_most "$p99" 0.3 || missed=1
done

# The flood also competes for the CPU, which no limit of ours can prevent.
flood=(curl -s --parallel --parallel-max 64 --unix-socket /run/stepwatt/status.sock -o /dev/null
	--write-out '%{stderr}%{http_code}\n' 'http://stepwatt/v1/status?[1-100000000]')
as user1 nice timeout 600 "${flood[@]}" 2>answers &
measure "A read among 256 steps of 64 jobs, whose owner floods the status socket" reads 256 64
pkill -u user1 -x curl # which fails if the flood ended early
at_most 1000 "$(grep -cxE '200|429' answers)"
at_most "$p99" 2 || missed=1

for minor in {0..7}; do gpusim set nvidia"$minor" latency=20; done
measure "A read of 8 GPUs whose 16 calls take 20 ms each, or 320 ms in a row" round
at_most "$median" "$(calc "320 / 3")" || missed=1
equal $missed 0
