# Builds each harness that this machine can build. One that fails is left out,
# and the run reports its peer as absent.
GO ?= go
AERON_VERSION := 1.49.3
ZENOH_VERSION := 1.7.2
ICEORYX2_PYTHON_VERSION := 0.10.0

OPTIMIZE := -O3 -march=native -DNDEBUG -D_GNU_SOURCE -Wall -Wextra
ICEORYX_INCLUDE ?= $(lastword $(wildcard /usr/include/iceoryx/v*))
ZENOH ?= $(CURDIR)/build/conda
CARGO := RUSTFLAGS='-C target-cpu=native' CARGO_TARGET_DIR=$(CURDIR)/build/cargo cargo
CRATE := --locked --release --manifest-path harness/iceoryx2/Cargo.toml

BARE := $(addprefix build/,floor ring batchring futex socket pipe)
OTHERS := iceoryx2 iceoryx zenoh aeron.jar iceoryx2-python
OPTIONAL := samepage-c samepage-python $(if $(PREBUILT),,$(OTHERS))
MEASURE := $(GO) run ./cmd/measure $(if $(PREBUILT),-prebuilt $(abspath $(PREBUILT)))

# The rows of a quick run. Make would take a $ in the expression for its own, hence value.
ONLY ?= (stream|mixed|keyed|batch)/(samepage( Exclusive)?|Aeron)$
QUICK_ROWS := -only '$(value ONLY)'

need = @command -v $(1) >/dev/null || { echo "$(2)" >&2; exit 1; }
try = @for peer in $(addprefix build/,$(1)); do $(MAKE) --no-print-directory -s $$peer || { rm -f $$peer; echo "$$peer is left out" >&2; }; done

.PHONY: run quick report harnesses check build/samepage build/samepage-c build/samepage-python

run: harnesses
	$(MEASURE) $(FLAGS)
	$(if $(FLAGS),,$(GO) run ./cmd/report)

quick: build/samepage $(BARE)
	$(call try,$(filter $(shell $(GO) run ./cmd/measure -list $(QUICK_ROWS)),$(OPTIONAL)))
	@$(MEASURE) $(QUICK_ROWS) -scale 0.15 -launches 3 -jit-warm-up 700ms -out build/quick.json $(FLAGS)
	@$(GO) run ./cmd/report -print build/quick.json

report:
	$(GO) run ./cmd/report

harnesses: build/samepage $(BARE)
	$(call try,$(OPTIONAL))

check:
	$(GO) test ./...
	cargo fmt --check --manifest-path harness/iceoryx2/Cargo.toml
	$(CARGO) clippy $(CRATE) -- -D warnings

build:
	mkdir -p $@

build/samepage: | build
	CGO_ENABLED=0 $(GO) build -ldflags "-X main.commit=$$(git describe --always --dirty)" -o $@ ./harness/samepage

BINDINGS := $(abspath ../../bindings)
VENV := $(abspath ../../.tools/venv)
PYTHON_HARNESS := $(VENV)/bin/python $(CURDIR)/harness/python/harness.py

build/samepage-c: | build
	$(MAKE) -C $(BINDINGS)/c library
	$(CC) $(OPTIMIZE) -DCOMMIT="\"$$(git describe --always --dirty)\"" -I$(BINDINGS)/c -o $@ harness/c/samepage.c \
		-L$(BINDINGS)/c/build -Wl,-rpath,$(BINDINGS)/c/build -lsamepage

build/samepage-python: | build
	$(MAKE) -C $(BINDINGS) wheel
	printf '#!/bin/sh\nexec $(PYTHON_HARNESS) "$$@"\n' >$@
	chmod +x $@

build/iceoryx2-python: | build
	$(MAKE) -C $(BINDINGS) $(VENV)/ready
	$(VENV)/bin/pip install -q --upgrade --target build/python iceoryx2==$(ICEORYX2_PYTHON_VERSION)
	printf '#!/bin/sh\nPYTHONPATH=$(CURDIR)/build/python exec $(PYTHON_HARNESS) "$$@"\n' >$@
	chmod +x $@

$(BARE): build/%: harness/c/%.c $(wildcard harness/c/*.h) | build
	$(CC) $(OPTIMIZE) -o $@ $<

build/iceoryx2: $(wildcard harness/iceoryx2/Cargo.* harness/iceoryx2/src/*.rs) | build
	$(call need,cargo,iceoryx2 needs cargo from Rust 1.89 or later)
	$(CARGO) build $(CRATE)
	cp build/cargo/release/iceoryx2-harness $@

build/iceoryx: harness/c/iceoryx.cpp $(wildcard harness/c/*.h) | build
	$(call need,iox-roudi,iceoryx needs: apt-get install g++ iceoryx libiceoryx-posh-dev)
	$(CXX) -std=c++17 $(OPTIMIZE) -isystem $(ICEORYX_INCLUDE) -o $@ $< -liceoryx_posh -liceoryx_hoofs -liceoryx_platform -pthread

$(ZENOH)/include/zenoh.h:
	$(call need,micromamba,zenoh needs micromamba or ZENOH=PREFIX of a zenoh-c with shared memory)
	micromamba create -y -q -p $(ZENOH) -c conda-forge libzenohc=$(ZENOH_VERSION)

build/zenoh: harness/c/zenoh.c $(wildcard harness/c/*.h) $(ZENOH)/include/zenoh.h | build
	$(CC) $(OPTIMIZE) -isystem $(ZENOH)/include -o $@ $< -L$(ZENOH)/lib -Wl,-rpath,$(ZENOH)/lib -lzenohc -pthread

build/aeron-all-$(AERON_VERSION).jar: | build
	$(call need,mvn,Aeron needs: apt-get install maven default-jdk-headless)
	mvn -q -B dependency:copy -Dartifact=io.aeron:aeron-all:$(AERON_VERSION) -DoutputDirectory=build

build/aeron.jar: build/aeron-all-$(AERON_VERSION).jar $(wildcard harness/aeron/*.java)
	$(call need,javac,Aeron needs a JDK of version 17 or later)
	javac -Xlint:all -XDstringConcat=inline -cp $< -d build/classes harness/aeron/*.java
	echo 'Class-Path: $(<F)' >build/manifest
	jar --create --file $@ --manifest build/manifest -C build/classes .
