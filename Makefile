# `make help` lists the targets.

BUILD ?= build
PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unreleased)

CFLAGS ?= -O2 -g
WARNINGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Werror
SLURM_INCLUDE := $(if $(SLURM_PREFIX),-isystem $(SLURM_PREFIX)/include)
# Lazy binding is needed twice over: srun lacks the daemons' symbols, and a node may lack NVML's.
# The front is never unloaded, because its thread and its signal handlers outlive Slurm's dlclose.
FRONT_FLAGS := $(WARNINGS) -shared -fPIC -fvisibility=hidden -pthread -Wl,-z,nodelete,-z,lazy
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

# scripts/setup.sh puts Go here on a machine that has none.
export PATH := $(or $(STEPWATT_LAB_CACHE),/var/cache/stepwatt-lab)/go/bin:$(PATH):/usr/sbin:/sbin

GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
PACKAGES := ./... ./testdata/bmcsim ./testdata/faulty ./testdata/impostor ./testdata/kineto ./testdata/stepload
TRACES ?= ../shared/traces
FUZZ_TIME ?= 10s
ON ?= 24.11:v1
JOBS ?= 1000000

.PHONY: build install package demo quick scenarios lint unit test test-all test-torch fuzz bench bench-accuracy bench-costs bench-archive bench-phases torch setup clean help FORCE
.NOTPARALLEL:

BUILT := $(addprefix $(BUILD)/,stepwatt libstepwatt.so acct_gather_energy_stepwatt.so share)

build: $(BUILT) ## Build against the host's Slurm headers, or those under SLURM_PREFIX

$(BUILD)/stepwatt: FORCE
	go build -trimpath -buildvcs=false -ldflags '-X github.com/stepwatt/stepwatt/sidecar/internal/api.Version=$(VERSION) -extldflags=-Wl,-z,lazy' -o $@ ./sidecar/cmd/stepwatt

# Go's build cache does not see a header outside the package, so its checksum goes into the flags.
$(BUILD)/libstepwatt.so: FORCE
	CGO_CFLAGS="$(CGO_CFLAGS) -DFORWARDER_SUM=$$(cksum <cgo/forwarder.h | cut -d' ' -f1)" go build -trimpath -buildvcs=false -buildmode=c-shared -o $@ ./slurmplugin
	@rm -f $(BUILD)/libstepwatt.h

$(BUILD)/acct_gather_energy_stepwatt.so: FORCE
	@mkdir -p $(@D)
	$(if $(SLURM_PREFIX),$(if $(wildcard $(SLURM_PREFIX)/include/slurm/spank.h),,$(error SLURM_PREFIX has no include/slurm/spank.h: $(SLURM_PREFIX))))
	$(CC) $(CFLAGS) $(SLURM_INCLUDE) $(LDFLAGS) $(FRONT_FLAGS) -o $@ cgo/*.c cgo/claim/claim.c -ldl

$(BUILD)/share: FORCE
	go run -buildvcs=false ./sidecar/cmd/manual $@

# Go's parts are built only if they are missing, since root may have no Go. The front always is, lest it be
# another Slurm's. install(1) replaces each file instead of writing into it, so running steps keep their old copy.
install: $(filter-out $(wildcard $(BUILT)),$(BUILT)) $(BUILD)/acct_gather_energy_stepwatt.so ## Install under DESTDIR and PREFIX, and into Slurm's PluginDir, or PLUGIN_DIR
	dir='$(PLUGIN_DIR)' && dir=$${dir:-$$(scripts/plugin-dir.sh)} && \
		install -D -m 644 -t "$(DESTDIR)$$dir" $(BUILD)/libstepwatt.so $(BUILD)/acct_gather_energy_stepwatt.so
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(BUILD)/stepwatt
	for unit in stepwatt.service stepwatt-archive.service stepwatt-archive.timer; do \
		sed 's|/usr/local|$(PREFIX)|' conf/$$unit | install -D -m 644 /dev/stdin '$(DESTDIR)$(PREFIX)'/lib/systemd/system/$$unit || exit; done
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib/systemd/system-preset' conf/80-stepwatt.preset
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/stepwatt/python' sidecar/python/pyproject.toml
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/stepwatt/python/stepwatt' $(addprefix sidecar/python/stepwatt/,__init__.py py.typed)
	for file in $$(cd $(BUILD) && find share -type f); do install -D -m 644 $(BUILD)/$$file '$(DESTDIR)$(PREFIX)'/$$file || exit; done

package: build ## Make deb and rpm packages in build/packages
	scripts/package.sh $(BUILD) $(VERSION)

demo: setup ## Run a few jobs on real Slurm with simulated GPUs
	@scripts/lab/stage.sh 24.11
	@scripts/lab/run.sh 24.11 v1 scripts/demo.sh

quick: ## The Go tests alone, with no root and no Slurm
	go test ./...

scenarios: setup ## Some of the cluster scenarios: ON='22.05:v1:jobs-* 26.05:v2:masks-forged'
	set -f; scripts/lab/test.sh $(ON)

lint: setup build ## golangci-lint, go vet, shellcheck, pyflakes, mypy and the C compiler's warnings
	go vet $(PACKAGES)
	$(GOLANGCI_LINT) run $(PACKAGES)
	shellcheck .ci/run $$(find conf scripts testdata -name '*.sh')
	pyflakes3 testdata/torch scripts/bench sidecar/python
	mypy --strict --python-version 3.9 --cache-dir $(BUILD)/mypy sidecar/python/stepwatt

unit: setup
	go test -race ./...

# The scenarios that depend most on Slurm's release.
ON_OLDEST := admin-doctor admin-switch caps-endings caps-jobs faults-* gate-before-start gate-verdicts guards-signals jobs-* \
	masks-forged masks-no-plugstack records-report records-summary slurm-* state-restarts
ON_V2 := configless forged
MORE_ON_V2 := autodetect gres-conf naming no-plugstack nvml runtime-order trial

test: lint unit ## Lint, the Go tests under the race detector, scenarios on Slurm 24.11 and some on 22.05, the masks on cgroup v2, and the packages
	set -f; scripts/lab/test.sh 24.11:v1 $(ON_OLDEST:%=22.05:v1:%) $(ON_V2:%=24.11:v2:masks-%) 24.11:systemd:admin-packages

UNDER_SYSTEMD := masks-forged jobs-kinds gate-verdicts trace-identity state-restarts

MORE_OF_HOST := 24.11:v1-vm:host-shared 22.05:v1-vm:host-cpu-only 26.05:v1-vm:host-cpu-only 24.11:v2:host-shared \
	24.11:v2:host-cpu-only 26.05:v2:host-shared 24.11:systemd:host-cpu-only 24.11:systemd:bmc-meters

test-all: test ## Also all of Slurm 22.05 and 26.05, more on cgroup v2 under systemd, the kernel's IPMI driver, and bursts of jobs
	scripts/lab/test.sh 22.05:v1 26.05:v1 $(MORE_ON_V2:%=24.11:v2:masks-%) '26.05:v2:masks-[!f]*' 26.05:v2:guards-signals $(UNDER_SYSTEMD:%=24.11:systemd:%) 24.11:systemd:admin-rpms 24.11:systemd:caps-service 24.11:systemd:admin-upgrade \
		$(UNDER_SYSTEMD:%=26.05:systemd:%) 26.05:systemd:admin-packages 26.05:systemd:jobs-private-tmp 26.05:systemd:jobs-stepmgr $(MORE_OF_HOST)
	scripts/bench/bursts.sh 20

fuzz: ## Fuzz every parser, for FUZZ_TIME each
	scripts/fuzz.sh $(FUZZ_TIME)

torch: setup
	build/torch/bin/python -c 'import flit_core' 2>/dev/null || \
		micromamba create -y -q -p $(CURDIR)/build/torch -c conda-forge pytorch-cpu python=3.13 pip flit-core
	build/torch/bin/python -m pip install -q --root-user-action=ignore --no-index --no-build-isolation --force-reinstall ./sidecar/python
	scripts/lab/stage.sh 24.11

test-torch: torch ## Trace a real PyTorch and measure its epochs. micromamba installs it from conda-forge into build/torch
	LAB_SHARE=build/torch scripts/lab/run.sh 24.11 v1 testdata/torch/scenario.sh testdata/torch/train.py
	LAB_SHARE=build/torch scripts/lab/run.sh 24.11 v1 testdata/torch/phases.sh testdata/torch/epochs.py

bench: bench-accuracy bench-costs bench-phases bench-archive ## All of these

bench-accuracy: setup ## sacct on each simulated model, against its targets and beside Slurm's own plugin
	scripts/bench/accuracy.sh $(TRACES)
	scripts/bench/host.sh $(TRACES)

bench-costs: setup ## Launch delay, CPU, memory and latency, against their targets
	go test -p 1 -run '^$$' -bench . $(addprefix ./sidecar/internal/,node governor records/ledger cli/timeline)
	scripts/bench/costs.sh

bench-archive: setup ## report --waste, show and inodes over a packed archive of JOBS jobs, against their targets
	scripts/bench/archive.sh $(JOBS)

bench-phases: torch ## The error of phases, and the cost of marks from Python, against their targets
	LAB_TIME_LIMIT=900 LAB_SHARE=build/torch scripts/lab/run.sh 24.11 v1 scripts/bench/phases.sh scripts/bench/phases.py

setup:
	@scripts/setup.sh

clean: ## Remove what was built. The lab's Debian trees stay in /var/cache/stepwatt-lab
	rm -rf $(BUILD)

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16
