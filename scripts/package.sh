#!/usr/bin/env bash
# shellcheck disable=SC2034 # fill reads the variables by name
# usage: package.sh BUILD VERSION
# Packs what `make build` made into BUILD/packages, as deb and rpm. SLURM_PREFIX and PLUGIN_DIR are as for make.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."
BUILD=$1 SLURM_PREFIX=${SLURM_PREFIX:-} GOARCH=$(go env GOARCH) WORK=$(mktemp -d)
trap 'rm -r "$WORK"' EXIT
export SLURM_PREFIX

# A package's version starts with a digit, and has no dash. A tilde sorts a pre-release before its release.
VERSION=$(sed -E 's/^v//; s/-(rc|alpha|beta)/~\1/; s/-/./g' <<<"$2")
[[ $VERSION =~ ^[0-9]+\.[0-9] ]] || VERSION=0.0.$(git rev-list --count HEAD 2>/dev/null || echo 0)+$VERSION

newest=$(objdump -T "$BUILD"/{stepwatt,libstepwatt.so,acct_gather_energy_stepwatt.so} | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
if [[ $(printf '%s\n' "$newest" GLIBC_2.34 | sort -V | tail -n 1) != GLIBC_2.34 ]]; then
	echo "The build needs $newest, and RHEL 9 has only 2.34: build on an older host." >&2
	exit 1
fi

number=$(($(printf '#include <slurm/slurm.h>\nSLURM_VERSION_NUMBER\n' | cpp ${SLURM_PREFIX:+-isystem "$SLURM_PREFIX/include"} - | tail -n 1)))
SLURM_RELEASE=$(printf '%d.%02d' $((number >> 16)) $((number >> 8 & 255)))
next=$(printf '%d.%02d' $((number >> 16)) $(((number >> 8 & 255) + 1)))

# The distribution's Slurm has one plugin package, which is upgraded with it. Each under a prefix has its own.
PLUGIN_PACKAGE=stepwatt-plugin-slurm$SLURM_RELEASE DEB_SLURM='' RPM_SLURM=''
if [[ ${SLURM_PREFIX:-/usr} == /usr ]]; then
	PLUGIN_PACKAGE=stepwatt-plugin
	DEB_SLURM="\"slurm-wlm-basic-plugins (>= $SLURM_RELEASE) | slurm-smd (>= $SLURM_RELEASE)\", \"slurm-wlm-basic-plugins (<< $next) | slurm-smd (<< $next)\""
	RPM_SLURM="\"slurm >= $SLURM_RELEASE\", \"slurm < $next\""
fi

fill() {
	local text name
	text=$(cat "$@")
	for name in BUILD WORK VERSION RELEASE GOARCH PLUGIN_DIR PLUGIN_PACKAGE SLURM_PREFIX SLURM_RELEASE DEB_SLURM RPM_SLURM; do
		text=${text//"\${$name}"/"${!name}"}
	done
	echo "$text"
}

for unit in stepwatt.service stepwatt-archive.service; do
	sed 's|/usr/local/bin|/usr/bin|' conf/$unit >"$WORK/$unit"
done
GOBIN=$WORK go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
rm -rf "$BUILD/packages"
mkdir "$BUILD/packages"
chosen=${PLUGIN_DIR:-}
for format in deb rpm; do
	if [[ ! $chosen && $format == rpm && $PLUGIN_PACKAGE == stepwatt-plugin ]]; then
		PLUGIN_DIR=/usr/lib64/slurm
	else
		PLUGIN_DIR=${chosen:-$(scripts/plugin-dir.sh)}
	fi
	for package in client node plugin; do
		RELEASE=1
		[[ $package != plugin ]] || RELEASE=1.slurm$SLURM_RELEASE
		fill conf/package/plugin-removing.sh >"$WORK/plugin-removing.sh"
		fill conf/package/{"$package",common}.yaml >"$WORK/nfpm.yaml"
		"$WORK/nfpm" package --config "$WORK/nfpm.yaml" --packager $format --target "$BUILD/packages" | sed -n 's/^created package: //p'
	done
done
