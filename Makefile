# Programs that Debian does not package are installed here.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/weir-tools
export PATH := $(TOOLS)/bin:$(PATH):/usr/sbin

INSTALL = TOOLS=$(TOOLS) scripts/install

.PHONY: build demo test race bench lint generate

build:
	go build -o bin/weir ./cmd/weir

demo: build
	bin/weir demo

test:
	$(INSTALL) test
	go test ./...

race:
	$(INSTALL) test
	go test -race ./controlplane/... ./daemon/... ./gateway/proxy

# BENCH=proxy runs only the suites whose names match.
bench:
	$(INSTALL) test
	go run ./testenv/bench $(BENCH)

lint:
	$(INSTALL) lint
	go vet ./...
	golangci-lint run ./...

generate:
	$(INSTALL) generate
	go generate ./...
	go mod tidy
