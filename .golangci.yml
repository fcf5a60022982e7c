version: "2"

run:
  # Several checkouts may be linted at once.
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - rowserrcheck
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # A failed write to a client means that it left, and there is nobody to tell.
        - (net/http.ResponseWriter).Write
        - io.WriteString(net/http.ResponseWriter)
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling # Close, Flush, the Print functions and the like
    rules:
      # Test helpers close bodies in a clean-up, which this linter cannot follow.
      - path: _test\.go$
        linters: [bodyclose]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
