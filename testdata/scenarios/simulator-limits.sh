# The simulated GPUs' limits, which the scenarios on caps rely on.
# only on: 24.11
gpusim add nvidia0
gpusim add renderD128 model=mi250
gpusim add renderD129 model=mi250 secondary=1
gpusim add renderD130 model=mi300x
gpusim add renderD131 model=flex170
gpusim driver
file() { echo /sys/class/drm/renderD"$1"/device/hwmon/hwmon*/"${2:-power1_cap}"; }
store() { as "${3:-root}" dd of="$1" status=none <<<"$2"; }

say "amdgpu truncates, and refuses what is out of range, the second die and users"
store "$(file 128)" 400999999
gives 400000000 cat "$(file 128)"
for microwatts in 99000000 561000000 many; do complains 'Invalid argument' store "$(file 128)" $microwatts; done
complains 'Invalid argument' store "$(file 129)" 400000000
gives 0 cat "$(file 129)"
complains 'Permission denied' store "$(file 128)" 300000000 user1
store "$(file 130)" 0
gives 750000000 cat "$(file 130)"

say "i915 rounds and clamps"
store "$(file 131 power1_max)" 100100000
gives 100125000 cat "$(file 131 power1_max)"
store "$(file 131 power1_max)" 900000000
limits_are 400/400/560/750/150

say "a GPU can refuse or ignore a write, and each is noted"
forget_writes
gpusim set renderD128 writes=refused
complains 'not permitted' store "$(file 128)" 300000000
gpusim set renderD128 writes=ignored
store "$(file 128)" 300000000
gives $'renderD128 limit 300 refused 1700\nrenderD128 limit 300 ignored 1700' writes

# works WATTS LEAST_SECONDS runs a second's work that would draw 400 W. A busy machine can only make it end later.
works() {
	local watts seconds
	gpusim work 344 1 nvidia0
	read -r watts seconds <<<"$(awk 'END { print ($5 - $4) / ($7 - $6), $7 - $6 }' /run/lab/truth)"
	near "$watts" "$1" 0.1
	at_most "$2" "$seconds"
}
say "work draws less and takes longer under a limit, the BMC's limit or a ceiling"
works 400 1
gpusim admin nvidia0 limit 300
works 300 1.108
gpusim set nvidia0 bmc=200
works 200 1.515
gpusim set nvidia0 bmc=0
gpusim admin nvidia0 limit 400
gpusim admin nvidia0 ceiling 1290
works 329.7 1.069
gives 56 gpusim get nvidia0 watts
