# scripts/package.sh fills in the variables, and appends common.yaml.
name: stepwatt
description: Energy accounting and step admission for Slurm - the command
contents:
  - { src: ${BUILD}/stepwatt, dst: /usr/bin/stepwatt, file_info: { mode: 0755 } }
  - { src: conf/stepwatt.toml, dst: /etc/stepwatt/stepwatt.toml, type: config|noreplace, file_info: { mode: 0644 } }
  - { src: ${WORK}/stepwatt-archive.service, dst: /usr/lib/systemd/system/stepwatt-archive.service }
  - { src: conf/stepwatt-archive.timer, dst: /usr/lib/systemd/system/stepwatt-archive.timer }
  - { src: conf/80-stepwatt.preset, dst: /usr/lib/systemd/system-preset/80-stepwatt.preset }
  - { src: ${BUILD}/share/man/man1/*, dst: /usr/share/man/man1/ }
  - { src: ${BUILD}/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/ }
  - { src: ${BUILD}/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb }
  - { src: ${BUILD}/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm }
  - { src: ${BUILD}/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/ }
  # pip installs this directory into any environment. Only Debian has one place for every release of its own Python.
  - { src: sidecar/python/pyproject.toml, dst: /usr/share/stepwatt/python/pyproject.toml }
  - { src: sidecar/python/stepwatt/__init__.py, dst: /usr/share/stepwatt/python/stepwatt/__init__.py }
  - { src: sidecar/python/stepwatt/py.typed, dst: /usr/share/stepwatt/python/stepwatt/py.typed }
  - { src: /usr/share/stepwatt/python/stepwatt, dst: /usr/lib/python3/dist-packages/stepwatt, type: symlink, packager: deb }
  - { src: README.md, dst: /usr/share/doc/stepwatt/README.md }
  # A glob would put the pages of every subdirectory into one, and break the links between them.
  - { src: docs, dst: /usr/share/doc/stepwatt/docs, type: tree }
  - { src: conf/*.conf, dst: /usr/share/doc/stepwatt/conf/ }
  - { src: conf/stepwatt.toml, dst: /usr/share/doc/stepwatt/conf/stepwatt.toml }
  - { src: conf/healthcheck.sh, dst: /usr/share/doc/stepwatt/conf/healthcheck.sh }
  - { src: conf/prometheus/*, dst: /usr/share/doc/stepwatt/conf/prometheus/ }
overrides:
  deb: { depends: ["libc6 (>= 2.34)"] }
  rpm: { depends: ["glibc >= 2.34"], scripts: { preremove: conf/package/client-removing.sh } }
