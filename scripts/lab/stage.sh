#!/usr/bin/env bash
# usage: stage.sh RELEASE...
# Builds stepwatt and the simulated hardware for each Slurm release, into build/lab/RELEASE.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
# shellcheck source=scripts/lab/releases.sh
. scripts/lab/releases.sh

# 22.05's tree has the oldest libc and the virtual machine's kernel, and 24.11's has AMD's headers.
printf '%s\n' 22.05 24.11 "$@" | sort -u | xargs -P 3 -n 1 scripts/lab/tree.sh

use_oldest_libc
libdir=usr/lib/$(gcc -print-multiarch)
compile() { $CC -O2 -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror "$@"; }

common=$PWD/build/lab/common
sim=testdata/gpusim
rm -rf "$common"
mkdir -p "$common"/{bin,faulty,include,doubles/{nvml,nvml-bare,nvml-535,rocm_smi,amd_smi}}
go mod download github.com/NVIDIA/go-nvml
ln -s "$(tree_of 24.11)"/usr/include/{rocm_smi,amd_smi} \
	"$(go list -m -f '{{.Dir}}' github.com/NVIDIA/go-nvml)/pkg/nvml/nvml.h" "$common/include/"
double() {
	compile -shared -fPIC -isystem "$common/include" -o "$common/doubles/$1" "${@:2}" \
		$sim/{sim,sensors,profiles,draw,limits}.c
}
double nvml/libnvidia-ml.so.1 $sim/nvml.c
double nvml-bare/libnvidia-ml.so.1 -DBARE $sim/nvml.c
double nvml-535/libnvidia-ml.so.1 -DEARLY_R535 $sim/nvml.c
double rocm_smi/librocm_smi64.so $sim/rocm_smi.c
double amd_smi/libamd_smi.so $sim/amd_smi.c
ln -s libnvidia-ml.so.1 "$common/doubles/nvml/libnvidia-ml.so"
ln -s librocm_smi64.so "$common/doubles/rocm_smi/librocm_smi64.so.1"
rm -r "$common/include"
compile -o "$common/bin/gpusim" $sim/{gpusim,sim,sensors,profiles,devices,driver,firmware,draw,limits,load,visible}.c
compile -o "$common/bin/hostsim" testdata/hostsim/*.c $sim/{sim,sensors,profiles}.c
compile -shared -fPIC -o "$common/faulty/slow.so" testdata/slowlib/slowlib.c
go build -trimpath -o "$common/bin/" ./testdata/impostor ./testdata/kineto ./testdata/stepload
compile -o "$common/bin/holder" testdata/holder/holder.c
CGO_CFLAGS="-DFORWARDER_SUM=$(cksum <cgo/forwarder.h | cut -d' ' -f1)" \
	go build -trimpath -buildmode=c-shared -o "$common/faulty/libstepwatt.so" ./testdata/faulty
make -s BUILD="$common" "$common/stepwatt" "$common/libstepwatt.so"

# front RELEASE DIR builds it against that release's headers.
front() {
	ln -sfn "$(tree_of "$1")/usr/include/slurm" "$stage/slurm/include/slurm"
	make -s BUILD="$stage/$2" SLURM_PREFIX="$stage/slurm" "$stage/$2/acct_gather_energy_stepwatt.so"
}

for release; do
	stage=$PWD/build/lab/$release
	rm -rf "$stage"
	cp -al "$common" "$stage"
	mkdir -p "$stage"/{plugins,slurm/include}
	other=22.05
	[[ $release != "$other" ]] || other=24.11
	front "$other" other-release
	front "$release" plugins
	compile -isystem "$stage/slurm/include" -o "$stage/bin/nodeenergy" testdata/nodeenergy/nodeenergy.c \
		"$(tree_of "$release")/$libdir/libslurm.so" -Wl,--allow-shlib-undefined
	compile -isystem "$stage/slurm/include" -rdynamic -o "$stage/bin/fakestepd" testdata/fakestepd/fakestepd.c
	# As make install does. The kernel maps a file that the linker has just written in 2 MiB pieces, unlike any other.
	install "$stage/stepwatt" "$stage/bin/"
	install -m 644 "$stage/libstepwatt.so" "$stage/plugins/"
	rm -r "$stage"/{slurm,stepwatt,libstepwatt.so}
done
