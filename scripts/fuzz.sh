#!/usr/bin/env bash
# usage: fuzz.sh TIME
# Runs each fuzzer for this long. `go test` alone runs only their seeds.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."
status=0
while IFS=: read -r file name; do
	echo "$(dirname "$file") $name"
	go test -run '^$' -fuzz "^$name\$" -fuzztime "$1" -fuzzminimizetime 2s "$(dirname "$file")" | tail -n 20 | grep -v '^fuzz: elapsed' || status=1
done < <(grep -rPo --include='*_test.go' '^func \KFuzz\w+' ./cgo ./sidecar ./slurmplugin)
exit $status
