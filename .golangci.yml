version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - fatcontext
    - gocheckcompilerdirectives
    - gocritic
    - gocyclo
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point one way: cmd, ops, sidecar, dlq, dispatcher, internal. Only tests import test.
    depguard:
      rules:
        product:
          files: ["${config-path}/cmd/**", "${config-path}/ops/**", "${config-path}/sidecar/**", "${config-path}/dlq/**", "${config-path}/dispatcher/**", "${config-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/pushka-sidecar/pushka/test
        below-ops:
          files: ["${config-path}/sidecar/**", "${config-path}/dlq/**", "${config-path}/dispatcher/**", "${config-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/pushka-sidecar/pushka/ops
        below-sidecar:
          files: ["${config-path}/dlq/**", "${config-path}/dispatcher/**", "${config-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/pushka-sidecar/pushka/sidecar
        below-dlq:
          files: ["${config-path}/dispatcher/**", "${config-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/pushka-sidecar/pushka/dlq
        below-dispatcher:
          files: ["${config-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/pushka-sidecar/pushka/dispatcher
        no-kafka:
          files: ["${config-path}/dispatcher/**", "${config-path}/sidecar/offsets/**", "${config-path}/internal/record/**", "${config-path}/internal/stages/**", "!$test"]
          deny:
            - pkg: github.com/pushka-sidecar/pushka/internal/kafka
            - pkg: github.com/confluentinc/confluent-kafka-go/v2/kafka
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: early-return
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    generated: strict
    presets:
      - std-error-handling
      - common-false-positives
    paths:
      - node_modules

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/pushka-sidecar/pushka

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
