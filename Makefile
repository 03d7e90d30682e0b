# `make help` lists the targets.

GO ?= go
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

.PHONY: build FORCE

build: $(BUILD)/stepwatt $(BUILD)/libstepwatt.so $(BUILD)/acct_gather_energy_stepwatt.so ## Build against the host's Slurm headers, or those under SLURM_PREFIX

$(BUILD)/stepwatt: FORCE
	$(GO) build -trimpath -ldflags '-X github.com/stepwatt/stepwatt/sidecar/internal/api.Version=$(VERSION) -extldflags=-Wl,-z,lazy' -o $@ ./sidecar/cmd/stepwatt

# Go's build cache does not see a header outside the package, so its checksum goes into the flags.
$(BUILD)/libstepwatt.so: FORCE
	CGO_CFLAGS="$(CGO_CFLAGS) -DFORWARDER_SUM=$$(cksum <cgo/forwarder.h | cut -d' ' -f1)" $(GO) build -trimpath -buildmode=c-shared -o $@ ./slurmplugin
	@rm -f $(BUILD)/libstepwatt.h

$(BUILD)/acct_gather_energy_stepwatt.so: FORCE
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SLURM_INCLUDE) $(LDFLAGS) $(FRONT_FLAGS) -o $@ cgo/*.c -ldl
