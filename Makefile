# docs/testing.md and docs/releasing.md describe these targets.

# Where the test servers live. Package conformance/matrix/servers has the same rule.
ifeq ($(OUTFUSE_SERVERS),)
  ifeq ($(shell id -u),0)
    override OUTFUSE_SERVERS := /opt/outfuse-servers
  else ifeq ($(shell uname),Darwin)
    override OUTFUSE_SERVERS := $(HOME)/Library/Caches/outfuse/servers
  else
    override OUTFUSE_SERVERS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/outfuse/servers
  endif
endif
# Tests run in their own directories, so the path must be absolute.
ifeq ($(filter /%,$(firstword $(OUTFUSE_SERVERS))),)
  override OUTFUSE_SERVERS := $(CURDIR)/$(OUTFUSE_SERVERS)
endif
export OUTFUSE_SERVERS

MODULES = $(shell scripts/modules.sh)
# tool is the path of a linter, in the prefix or on PATH.
tool = $(or $(shell PATH="$(OUTFUSE_SERVERS)/bin:$$PATH" command -v $(1)),$(error $(1) is neither in $(OUTFUSE_SERVERS) nor on PATH))
# each runs a command for every $$module, and fails at the end if it failed for any.
each = failed=0; for module in $(MODULES); do echo "== $$module"; ($(1)) || failed=1; done; exit $$failed

.PHONY: test lint servers tidy dist api bench bench-command soak planted chaos endurance fuzz

test: servers
	@scripts/test.sh $(TESTFLAGS) $(MODULES:%=./%/...)

# With the tests' flag, each package is compiled once for both.
lint: export GOFLAGS += -race
lint: servers
	@"$(call tool,actionlint)" .github/workflows/*.yml
	@$(call each,scripts/standalone.sh $$module vet ./... && \
		scripts/standalone.sh $$module build -o /dev/null ./... && \
		cd $$module && "$(call tool,golangci-lint)" run --allow-serial-runners ./...)

servers:
	@scripts/servers.sh conformance/matrix/environment.yml "$(OUTFUSE_SERVERS)"

tidy:
	@scripts/tidy.sh $(MODULES)

dist: PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
dist:
	@scripts/dist.sh $(PLATFORMS)

api:
	@go run -race ./conformance/matrix/release/api

bench: BENCH = .
bench: servers
	@mkdir -p bench/out
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0 ./bench | tee bench/out/benchmarks.txt
	@[ '$(BENCH)' != . ] || go run ./bench/report bench/out <bench/out/benchmarks.txt
	@grep -qx PASS bench/out/benchmarks.txt

bench-command: servers
	go test -run '^$$' -bench 'ManyCustomers|Status|PastALimit|LargestBodies' -benchtime 1x -timeout 1h ./conformance/matrix/command

soak: SEED = 1
soak: SCHEDULES = 100000
soak:
	OUTFUSE_SEED=$(SEED) OUTFUSE_SCHEDULES=$(SCHEDULES) GOGC=400 go test -v -count=1 -timeout=0 -run TestSchedules $(TESTFLAGS) ./conformance/matrix/faults/simulation

planted:
	go run ./conformance/matrix/faults/simulation/planted

long = OUTFUSE_LONG=1 OUTFUSE_SEED=$(SEED) go test -v -count=1 -timeout=0 ./conformance/matrix/faults/chaos

chaos: servers
	$(long) -parallel=3 -run 'TestChaos|TestPlanted' $(TESTFLAGS)

endurance: servers
	$(long) -run TestEndurance $(TESTFLAGS)

fuzz: FUZZTIME = 1m
fuzz:
	@scripts/fuzz.sh $(FUZZTIME)
