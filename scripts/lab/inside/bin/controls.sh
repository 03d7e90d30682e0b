#!/usr/bin/env bash
# usage: controls.sh limit|ceiling
# Prints that of each of the node's simulated GPUs, in the order of their names: 250/250/400/400.
for name in $(gpusim list | sort); do gpusim get "$name" "$1"; done | paste -sd /
