# Run `make help` for the targets.

VERSION ?= $(shell scripts/version)
PREFIX  ?= /usr/local
BIN     ?= bin
ARCHES  ?= amd64 arm64
PROVIDER_PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
# A key of gpg's, by fingerprint or address. With one, `make package` writes signed repositories.
SIGNING_KEY ?=
FUZZTIME ?= 2m
# How many boots each of a benchmark's medians is of.
ROUNDS ?= 3

# Go aligns amd64's functions more widely than it must, which adds 120 KiB to the agent.
LDFLAGS = -s -w -funcalign=16 -X github.com/landfall-agent/landfall/internal/version.number=$(VERSION)
GO_BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '$(LDFLAGS)'
# Static too, so that it runs on any root filesystem and resolves names as the real one does.
RACE_FLAGS = -race -tags netgo,osusergo -trimpath
RACE_BUILD = CGO_ENABLED=1 go build $(RACE_FLAGS) -buildvcs=false -ldflags '$(LDFLAGS) -linkmode=external -extldflags=-static'
# The same flags, so that nothing is compiled twice. Each process would sleep for a second
# as it exits, and vet is lint's job.
RACE_TEST = CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test $(RACE_FLAGS) -vet=off
# Leaves out the tests that call need.Long.
SHORT = -short
GOLANGCI_LINT = CGO_ENABLED=0 GOFLAGS=-trimpath "$$(go tool -C '$(CURDIR)' -modfile=tools/golangci-lint.mod -n golangci-lint)" run
ROOT_TEST = scripts/as-root env PATH='$(PATH)' CGO_ENABLED=0 go test -trimpath
BENCH = $(ROOT_TEST) -run '^$$' -bench . -benchtime 1x -v

.PHONY: build install package demo reference lint test test-quick test-unit test-containers test-vm test-long test-images test-tools test-pulumi test-crashes test-disks fuzz bench bench-workspace bench-controller clean help FORCE

build: $(BIN)/agent $(BIN)/landfall-controller $(BIN)/share $(BIN)/terraform-provider-landfall ## write static programs to bin/

# The agent makes few requests, and HTTP/2 would add 350 KiB to every image.
$(BIN)/agent: TAGS = nethttpomithttp2

# Go knows best what is out of date.
$(BIN)/agent $(BIN)/landfall-controller: FORCE
	$(if $(RACE),$(RACE_BUILD),$(GO_BUILD) -tags '$(TAGS)') -o $@ ./cmd/$(@F)

$(BIN)/terraform-provider-landfall: FORCE
	cd provider && $(GO_BUILD) -o $(abspath $@) .

# It stands in for other providers in e2e/examples.
$(BIN)/standin: FORCE
	cd provider && $(GO_BUILD) -o $(abspath $@) ./internal/standin

# sudo's PATH seldom has Go, so `make build && sudo make install` must do without.
install: $(if $(shell command -v go),$(BIN)/share) ## install under DESTDIR and PREFIX; enables nothing
	BIN=$(BIN) scripts/install-files landfall '$(DESTDIR)' '$(PREFIX)'
	BIN=$(BIN) scripts/install-files landfall-controller '$(DESTDIR)' '$(PREFIX)'

$(BIN)/share: $(BIN)/agent $(BIN)/landfall-controller
	CGO_ENABLED=0 go run -trimpath ./packaging/manual $@ $^

package: $(BIN)/share ## write debs, rpms, SHA256SUMS and a mirror of the provider to dist/
	$(if $(SIGNING_KEY),scripts/sign-packages '$(SIGNING_KEY)')
	rm -rf dist/*.deb dist/*.rpm dist/*.asc dist/apt dist/rpm dist/terraform
	set -e; for arch in $(ARCHES); do \
		GOARCH=$$arch $(MAKE) BIN=$(BIN)/$$arch VERSION=$(VERSION) $(BIN)/$$arch/agent $(BIN)/$$arch/landfall-controller; \
		for name in landfall landfall-controller; do \
			BIN=$(BIN)/$$arch SHARE=$(BIN)/share scripts/package $$name $(VERSION) $$arch dist deb rpm; \
		done; \
	done
	set -e; for platform in $(PROVIDER_PLATFORMS); do \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(MAKE) BIN=$(BIN)/$$platform VERSION=$(VERSION) $(BIN)/$$platform/terraform-provider-landfall; \
		scripts/package-provider $(BIN)/$$platform/terraform-provider-landfall $(VERSION) $$platform dist/terraform; \
	done
	$(if $(SIGNING_KEY),scripts/sign-packages '$(SIGNING_KEY)' dist)
	cd dist && sha256sum *.deb *.rpm >SHA256SUMS

# The folder and the version are those that e2e/internal/rig looks for.
demo: ## boot a machine, destroy it, and find its home on the next
	@scripts/install-needs demo
	@echo 'Building the programs and the package (the first time takes a minute or two)'
	@CGO_ENABLED=0 go build -trimpath -o bin/demo ./e2e/demo
	@$(MAKE) --silent BIN=bin/test VERSION=0.0.1 bin/test/agent bin/test/landfall-controller
	@BIN=bin/test COMPRESSION=none scripts/package landfall 0.0.1 amd64 bin/test deb >/dev/null
	@scripts/as-root env LANDFALL_PREBUILT=1 bin/demo

# One package at a time, since two of them write halves of one page.
reference: ## write the manual's pages of keys, commands and codes, and the JSON Schema
	LANDFALL_WRITE_REFERENCE=1 CGO_ENABLED=0 go test -trimpath -p 1 -count 1 -run '^TestReferenceIsCurrent$$' ./cmd/... ./internal/explain ./internal/userdata

lint: $(BIN)/agent ## run golangci-lint and go vet, and check the agent's size and imports
	$(GOLANGCI_LINT)
	CGO_ENABLED=0 go vet -trimpath -tags e2e,vm,pulumi,tools,images ./...
	cd provider && go mod tidy -diff && $(GOLANGCI_LINT) && CGO_ENABLED=0 go vet -trimpath ./...
	scripts/check-agent $(BIN)/agent

test: test-unit test-containers ## run the unit tests and, as root, the container tests, all with the race detector

test-quick: ## test the core in seconds, without root, and show its coverage
	$(RACE_TEST) $(SHORT) -cover ./agent ./bootstrap ./internal/graph ./internal/modules/... ./internal/volumes

test-unit:
	@scripts/install-needs test
	$(RACE_TEST) $(SHORT) ./...
	cd provider && $(RACE_TEST) $(SHORT) ./...

test-containers:
	@scripts/install-needs test
	@LANDFALL_RACE=1 scripts/run-e2e e2e $(SHORT)

test-vm: ## run a sample of the QEMU tests, as root
	@scripts/install-needs vm
	@scripts/run-e2e vm $(SHORT)

# Its containers have the programs as they are released, without the race detector.
test-long: ## run the unit, container and QEMU tests with the long ones, as root
	@scripts/install-needs test vm long
	$(MAKE) SHORT= test-unit
	@scripts/run-e2e e2e
	@scripts/run-e2e vm

test-images: ## boot an image with Debian's cloud packages, arm64 and Incus, as root
	@scripts/install-needs images
	$(ROOT_TEST) -tags images -count 1 -timeout 1h -v ./e2e/images

test-tools: ## compare modules with cloud-init's on real Ansible and Puppet, as root
	@scripts/install-needs test
	$(ROOT_TEST) -tags e2e,tools -count 1 -timeout 30m -run RealTools ./e2e/cloudconfig

test-pulumi: ## build Pulumi, and run its example in containers, as root
	@scripts/install-needs test
	scripts/test-pulumi

test-crashes: ## kill the daemon or the machine at 10,000 random moments, as root
	@scripts/install-needs test
	$(ROOT_TEST) -tags e2e -count 1 -timeout 4h -parallel 4 -v -run TestKilledAtRandomMoments ./e2e/steps -agent-kills 9500 -machine-kills 500

test-disks: ## probe 100,000 damaged disks
	@scripts/install-needs test
	go test -count 1 -timeout 1h -v -run TestNoDamagedDiskIsTakenForBlank ./mount -disks 100000

fuzz: ## run each fuzz target for FUZZTIME
	scripts/fuzz $(FUZZTIME)

bench: ## measure boots beside cloud-init's, as root
	@scripts/install-needs vm
	$(BENCH) -tags vm -timeout 4h ./e2e/bench -rounds $(ROUNDS)

bench-workspace: ## measure only real workspaces beside cloud-init's, in containers, as root
	@scripts/install-needs test
	$(BENCH) -bench Workspace -tags vm -timeout 4h ./e2e/bench -rounds $(ROUNDS)

bench-controller: ## measure one controller under many nodes, as root
	@scripts/install-needs test
	$(BENCH) -tags e2e -timeout 20m ./e2e/controllers ./internal/controller

clean: ## remove bin/ and dist/
	rm -rf bin dist

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 18
