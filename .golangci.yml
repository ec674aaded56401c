version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, gosec, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net/http.ResponseWriter).Write
        - crypto/rand.Read
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors
        - G115 # lengths and counts are converted on purpose
        - G304 # the operator names the files that Legate reads
        - G703 # the same
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    paths: [node_modules]
    rules:
      - path: (_test\.go|test/[^/]*\.go)$
        linters: [gosec, bodyclose]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/legate/legate]
