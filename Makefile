VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PREFIX  ?= /usr/local
IMAGE   ?= pushka:$(VERSION)
GO      ?= go
DOCKER  ?= docker

# librdkafka is C, and Go turns cgo off unasked when it builds for another platform.
GO_BUILD = CGO_ENABLED=1 $(GO) build -trimpath -ldflags '-s -w -X main.release=$(VERSION)'
RELEASE  = pushka_$(VERSION)_$(shell $(GO) env GOOS)_$(shell $(GO) env GOARCH)
SHA256   = $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)

.PHONY: build install test lint generate dist image clean

build: ## bin/pushka
	$(GO_BUILD) -o bin/pushka ./cmd/pushka

install: build ## into $(PREFIX)/bin
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/pushka '$(DESTDIR)$(PREFIX)/bin/pushka'

test: ## needs only Go and a C compiler
	$(GO) test ./...

lint: ## needs golangci-lint and buf
	golangci-lint run
	buf lint

generate: ## needs buf, protoc-gen-go and protoc-gen-go-grpc
	buf generate

dist: ## a release archive and SHA256SUMS in dist/; set GOARCH and CC for another platform
	rm -rf 'dist/$(RELEASE)'
	$(GO_BUILD) -o 'dist/$(RELEASE)/pushka' ./cmd/pushka
	tar -cf - LICENSE $(wildcard *.md) docs $$(find deploy proto -name '*.yaml' -o -name '*.json' -o -name '*.proto') \
		| tar -xf - -C 'dist/$(RELEASE)'
	tar -czf 'dist/$(RELEASE).tar.gz' -C dist '$(RELEASE)'
	rm -rf 'dist/$(RELEASE)'
	cd dist && $(SHA256) *.tar.gz > SHA256SUMS

image: ## the container image; DOCKER=buildah and DOCKER=podman work too
	$(DOCKER) build --build-arg VERSION='$(VERSION)' -t '$(IMAGE)' .

clean:
	rm -rf bin dist

.PHONY: lint-page
lint-page: ## the status page's script; needs Node.js
	cd ops/control/page && npx --yes --package typescript@7.1.2 tsc -p . && npx --yes @biomejs/biome@2.6.13 ci --error-on-warnings .

.PHONY: bench
bench: ## the benchmark; BENCH='cliffs --rounds 1' gives it arguments
	$(GO) run ./test/bench $(BENCH)

SEED ?= 0
SOAK ?= 20m

.PHONY: chaos soak
chaos: ## 1,000,000 records and 100 faults on three Apache Kafka brokers; needs Java and Maven
	PUSHKA_TEST_APACHE=1 $(GO) test ./test/chaos -count=1 -v -timeout 30m -run Chaos -records 1000000 -faults 100 -interval 2500ms -seed $(SEED)

soak: ## members come and go for $(SOAK), beside one whose goroutines, files and memory must stay flat
	$(GO) test ./test/chaos -count=1 -v -timeout 0 -run Soak -soak $(SOAK)
