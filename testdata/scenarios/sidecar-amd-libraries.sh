# Debian's real ROCm SMI and AMD SMI, over gpusim's sysfs.
doubles=
gpusim add renderD129 watts=410 bus=193
gpusim add renderD128 watts=230 bus=201
gpusim firmware &

libraries=("$(find /usr/lib -name librocm_smi64.so.1)")
at_least_release 24.11 && libraries+=(/usr/lib/*/libamd_smi.so)
for library in "" "${libraries[@]}"; do
	say "${library:-found by soname}"
	printf '[amd]\nlibrary = "%s"\n' "$library" >/etc/stepwatt/stepwatt.toml
	start_sidecar
	grep -q "$(realpath "${library:-${libraries[0]}}")" "/proc/${sidecar[n1]}/maps"
	sleep 6 # long enough to reject a counter that is wrong
	eventually status '(.gpus | length) == 2 and all(.gpus[]; .method == "counter" and .health == "ok")'
	gpu renderD129 '.watts == 410 and .pci == "0000:c1:00.0"'
	meters_truly renderD128 renderD129
	stepwatt pause
	stepwatt resume
	eventually gpu renderD128 '.method == "counter"'
	stop_sidecar
done

say "MI300, whose table makes ROCm SMI 5 abort"
rm /etc/stepwatt/stepwatt.toml
gpusim add renderD130 model=mi300x watts=700
if at_least_release 24.11; then
	start_sidecar
	eventually gpu renderD130 '.watts == 700 and .method == "counter"'
else
	launch_sidecar
	eventually not test -e "/proc/${sidecar[n1]}"
	start_sidecar
	stepwatt status | grep 'crashed the last run'
	gpu renderD130 '.watts == 700 and .method == "integrated power"'
fi
meters_truly renderD130
