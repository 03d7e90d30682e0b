#!/usr/bin/env bash
# Prints the default PluginDir of the Slurm under SLURM_PREFIX, or of the distribution's.
set -euo pipefail
prefix=${SLURM_PREFIX:-/usr}
for dir in "${prefix%/}"/{lib/slurm,lib64/slurm,lib/*/slurm,lib/*/slurm-wlm}; do
	if [[ -d $dir ]]; then exec echo "$dir"; fi
done
# A build host may have Debian's headers alone.
if [[ $prefix == /usr && -f /etc/debian_version ]]; then exec echo "/usr/lib/$(gcc -print-multiarch)/slurm-wlm"; fi
echo "Found no directory of Slurm's plugins under $prefix: set SLURM_PREFIX or PLUGIN_DIR." >&2
exit 1
