GO ?= go
PREFIX ?= /usr/local
BUILD ?= build
VERSION := 0.1.0
SONAME := libsamepage.so.1

.PHONY: library install test

# Go knows best whether it is up to date. A running Go runtime cannot be unloaded, hence nodelete.
library:
	CGO_ENABLED=1 $(GO) build -buildmode=c-shared -buildvcs=false -trimpath -o $(BUILD)/$(SONAME) \
		-ldflags '-w -extldflags "-Wl,-soname,$(SONAME),-z,nodelete,--version-script=$(CURDIR)/exports.map"' .
	ln -sf $(SONAME) $(BUILD)/libsamepage.so

install: library
	install -D -m 644 samepage.h $(DESTDIR)$(PREFIX)/include/samepage.h
	install -D -m 755 $(BUILD)/$(SONAME) $(DESTDIR)$(PREFIX)/lib/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(PREFIX)/lib/libsamepage.so
	install -d $(DESTDIR)$(PREFIX)/lib/pkgconfig
	sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|' samepage.pc.in >$(DESTDIR)$(PREFIX)/lib/pkgconfig/samepage.pc

# The tests are built as a user's program would be, from an installed copy.
STAGE := $(abspath $(BUILD))/stage
STRICT := -Wall -Wextra -Wpedantic -Werror -g -pthread -D_GNU_SOURCE
LINK := $$(PKG_CONFIG_PATH=$(STAGE)/lib/pkgconfig pkg-config --cflags --libs samepage) -Wl,-rpath,$(STAGE)/lib
test:
	$(MAKE) install PREFIX=$(STAGE) DESTDIR=
	$(CC) -std=c11 $(STRICT) -o $(BUILD)/test-c tests/api.c $(LINK)
	$(CXX) -std=c++11 $(STRICT) -o $(BUILD)/test-c++ -x c++ tests/api.c $(LINK)
	$(CC) -std=c11 $(STRICT) -o $(BUILD)/peer tests/peer.c $(LINK)
	$(BUILD)/test-c
	$(BUILD)/test-c++
