version: "2"
linters:
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      # The front looks this function up by its C name.
      - linters: [revive]
        text: stepwatt_forward_
formatters:
  enable: [gofmt]
