GO ?= go
GOLANGCI_LINT_VERSION := v2.12.2
GOLANGCI_LINT := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_LINT_VERSION)
ACTIONLINT_VERSION := v1.7.12
ACTIONLINT := $(CURDIR)/.tools/actionlint-$(ACTIONLINT_VERSION)

# Nested modules keep what only tests and benchmarks need out of the root go.mod.
NESTED_MODULES := $(patsubst %/go.mod,%,$(shell git ls-files '*/go.mod'))
in_nested_modules = for module in $(NESTED_MODULES); do (cd $$module && $(1)) || exit; done
in_each_module = $(1) && $(call in_nested_modules,$(1))

.PHONY: test soak test-arm64 race lint tidy cross bench bench-peers fuzz models gpu-kit

# The scripts build shmctl, which their test cache does not see, hence -count.
test:
	$(GO) test ./...
	$(call in_nested_modules,$(GO) test -count 1 ./...)
	$(GO) test -tags faults ./tests/faults
	$(MAKE) -C bindings test

SEED ?= 1
soak:
	$(GO) test ./tests/chaos -v -count 1 -timeout 1h -kills 10000 -seed $(SEED)

# Debian's qemu-user runs arm64's logic, though not its memory ordering. It has no C library to load a GPU driver with.
ARM64_PACKAGES ?= ./shm ./ring ./fifo ./pool ./internal/... $$($(GO) list ./ipc/... | grep -v /cuda) ./tests ./tests/situations
ARM64_TEST = GOARCH=arm64 CGO_ENABLED=0 SAMEPAGE_TEST_EXEC=qemu-aarch64 nice $(GO) test -p 1 -exec qemu-aarch64 -timeout 20m
test-arm64:
	$(ARM64_TEST) $(ARM64_PACKAGES)
	cd tests/linearizability && $(ARM64_TEST) .

race:
	$(GO) test -race ./...
	$(call in_nested_modules,$(GO) test -race -count 1 ./...)
	$(GO) test -race -tags faults ./tests/faults

lint: $(GOLANGCI_LINT) $(ACTIONLINT)
	@unformatted=$$(gofmt -l $$(git ls-files '*.go')); test -z "$$unformatted" || { echo "not gofmt-clean: $$unformatted"; exit 1; }
	$(call in_each_module,$(GO) mod tidy -diff)
	$(call in_each_module,$(GO) vet ./...)
	$(GO) vet -tags faults ./...
	$(call in_each_module,$(GOLANGCI_LINT) run ./...)
	$(GOLANGCI_LINT) run --build-tags faults ./internal/fault ./tests/faults
	$(ACTIONLINT)
	$(MAKE) -C bindings lint

tidy:
	$(call in_each_module,$(GO) mod tidy)

# What must build, and the one message with which other systems must not.
cross:
	CGO_ENABLED=0 $(GO) build ./...
	GOARCH=arm64 $(GO) build ./...
	GOOS=darwin $(GO) build ./... 2>&1 | grep 'Linux only'

# Runs, since with a duration go test sometimes fails at its own deadline. The
# targets that open sessions get a hundredth as many.
FUZZRUNS ?= 30000
fuzz:
	@grep -rHoP --include='*_test.go' '^func \KFuzz\w+' . | while IFS=: read -r file target; do \
		echo "$$target"; runs=$(FUZZRUNS); case $$file in */garbage/*) runs=$$((runs / 100));; esac; \
		$(GO) test -C "$$(dirname $$file)" -run '^$$' -fuzz "^$$target\$$" -fuzztime $${runs}x -fuzzminimizetime 1s || exit; \
	done

models:
	models/run

# A folder to take to a machine with a GPU. PYTHON must be the same minor version as there.
PYTHON ?= python3
GPU_KIT := $(CURDIR)/.tools/gpu-kit
gpu-kit:
	rm -rf $(GPU_KIT)
	CGO_ENABLED=0 $(GO) test -c -o $(GPU_KIT)/ ./ipc/tensor/cuda
	$(PYTHON) -m pip wheel -q --no-deps -w $(GPU_KIT) ./bindings/python
	cp tests/gpu/run tests/gpu/*.py $(GPU_KIT)

bench:
	$(GO) run ./cmd/shmctl bench

bench-peers:
	$(MAKE) -C bench/peers

$(GOLANGCI_LINT):
	GOBIN=$(@D) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv $(@D)/golangci-lint $@

$(ACTIONLINT):
	GOBIN=$(@D) $(GO) install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)
	mv $(@D)/actionlint $@
