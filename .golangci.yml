version: "2"
linters:
  enable: [bodyclose, depguard, errorlint, gocritic, lll, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    gocritic:
      enabled-checks: [initClause]
    lll:
      line-length: 120
      tab-width: 4
    # Imports go one way, as docs/internals/architecture.md describes. A final $ leaves out a package's subfolders.
    depguard:
      rules:
        base:
          list-mode: lax
          files: ["**/sidecar/internal/base/**"]
          deny: &upwards
            - pkg: github.com/stepwatt/stepwatt/sidecar/internal
              desc: a group imports only the groups below it
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
        hardware:
          list-mode: lax
          files: ["**/sidecar/internal/hardware/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware
        measure:
          list-mode: lax
          files: ["**/sidecar/internal/measure/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu$
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/host$
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor
            - github.com/stepwatt/stepwatt/sidecar/internal/measure
        slurm:
          list-mode: lax
          files: ["**/sidecar/internal/slurm/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu$
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor
            - github.com/stepwatt/stepwatt/sidecar/internal/slurm
        api:
          list-mode: lax
          files: ["**/sidecar/internal/api/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu$
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor
            - github.com/stepwatt/stepwatt/sidecar/internal/measure/meter
            - github.com/stepwatt/stepwatt/sidecar/internal/slurm
            - github.com/stepwatt/stepwatt/sidecar/internal/api
        governor:
          list-mode: lax
          files: ["**/sidecar/internal/governor/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
        power:
          list-mode: lax
          files: ["**/sidecar/internal/power/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu$
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor
            - github.com/stepwatt/stepwatt/sidecar/internal/api$
        records:
          list-mode: lax
          files: ["**/sidecar/internal/records/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu$
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor
            - github.com/stepwatt/stepwatt/sidecar/internal/measure/meter
            - github.com/stepwatt/stepwatt/sidecar/internal/measure/hostmeter
            - github.com/stepwatt/stepwatt/sidecar/internal/slurm
            - github.com/stepwatt/stepwatt/sidecar/internal/api
            - github.com/stepwatt/stepwatt/sidecar/internal/governor
            - github.com/stepwatt/stepwatt/sidecar/internal/records
        node:
          list-mode: lax
          files: ["**/sidecar/internal/node/**"]
          deny: *upwards
          allow:
            - github.com/stepwatt/stepwatt/sidecar/internal/base
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu$
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/sensor
            - github.com/stepwatt/stepwatt/sidecar/internal/hardware/host
            - github.com/stepwatt/stepwatt/sidecar/internal/measure
            - github.com/stepwatt/stepwatt/sidecar/internal/slurm
            - github.com/stepwatt/stepwatt/sidecar/internal/api
            - github.com/stepwatt/stepwatt/sidecar/internal/governor
            - github.com/stepwatt/stepwatt/sidecar/internal/power
            - github.com/stepwatt/stepwatt/sidecar/internal/records/ledger
            - github.com/stepwatt/stepwatt/sidecar/internal/records/hostledger
            - github.com/stepwatt/stepwatt/sidecar/internal/records/phases
            - github.com/stepwatt/stepwatt/sidecar/internal/records/store
            - github.com/stepwatt/stepwatt/sidecar/internal/node
        daemon:
          list-mode: lax
          files:
            - "**/sidecar/internal/daemon/**"
          deny:
            - { pkg: github.com/stepwatt/stepwatt/sidecar/internal/cli, desc: cli is above daemon }
        node-parts:
          list-mode: lax
          files:
            - "**/sidecar/internal/node/*/**"
          deny:
            - { pkg: github.com/stepwatt/stepwatt/sidecar/internal/node$, desc: only node does I/O }
            - { pkg: github.com/stepwatt/stepwatt/sidecar/internal/records/store, desc: only node does I/O }
        accounting:
          list-mode: lax
          files:
            - "**/sidecar/internal/node/accounting/**"
          deny:
            - { pkg: github.com/stepwatt/stepwatt/sidecar/internal/node/admission, desc: it is above accounting }
        admission:
          list-mode: lax
          files:
            - "**/sidecar/internal/node/accounting/**"
            - "**/sidecar/internal/node/admission/**"
          deny:
            - { pkg: github.com/stepwatt/stepwatt/sidecar/internal/node/view, desc: views come last }
        no-lock-and-no-io:
          list-mode: lax
          files:
            - "**/sidecar/internal/node/*/**"
            - "**/sidecar/internal/records/ledger/**"
            - "**/sidecar/internal/records/hostledger/**"
            - "**/sidecar/internal/records/phases/**"
            - "**/sidecar/internal/measure/meter/**"
            - "**/sidecar/internal/governor/**"
            - "!$test"
          deny:
            - { pkg: os, desc: this package works only in memory }
            - { pkg: net, desc: this package works only in memory }
            - { pkg: syscall, desc: this package works only in memory }
            - { pkg: golang.org/x/sys, desc: this package works only in memory }
            - { pkg: sync, desc: this package works only in memory }
            - { pkg: log, desc: this package works only in memory }
            - { pkg: go.uber.org/zap, desc: this package works only in memory }
        # This code is loaded into slurmstepd.
        plugin:
          list-mode: strict
          files: ["**/slurmplugin/**", "**/sidecar/wire/**"]
          allow:
            - $gostd
            - C
            - github.com/stepwatt/stepwatt/sidecar/wire
            - github.com/stepwatt/stepwatt/slurmplugin
  exclusions:
    rules:
      # The front looks this function up by its C name.
      - linters: [revive]
        text: stepwatt_forward_
formatters:
  enable: [gofmt]
