version: "${VERSION}"
version_schema: none
release: "${RELEASE}"
arch: ${GOARCH}
section: admin
maintainer: The stepwatt project
umask: 0o022
