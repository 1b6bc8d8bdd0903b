# The tag leaves out the parts of the GCS client that only gRPC needs.
TAGS := disable_grpc_modules
GATE := $(CURDIR)/bin/registry-gate
E2E_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/registry-gate/tools
export E2E_TOOLS
export CGO_ENABLED := $(if $(RACE),1,0)

# The race detector has every dependency compiled again, which takes half as long without optimising.
RACE_FLAGS := -race -gcflags='all=-N -l -dwarf=false'

E2E := cd e2e && E2E_GATE=$(GATE) go

.PHONY: build run test test-build vet lint e2e e2e-cluster demo bench soak fuzz

build: # bin/registry-gate, static
	CGO_ENABLED=0 go build -tags $(TAGS) -ldflags='-s -w' -o $(GATE) ./cmd/registry-gate

run: build # the gate on examples/config.yml, with probes on :5002
	mkdir -p examples/data
	$(GATE) serve examples/config.yml

test: # needs only Go; RACE=1 adds the race detector, which needs a C compiler
	go test -tags $(TAGS) -vet=off $(if $(RACE),$(RACE_FLAGS)) ./...

test-build: # compiles what `make test` needs, and runs nothing
	go list -tags $(TAGS) $(if $(RACE),$(RACE_FLAGS)) -export -test -deps ./... >/dev/null

vet:
	go vet -tags $(TAGS) ./...
	cd e2e && go vet -tags $(TAGS) ./...

lint: export PATH := $(PATH):$(E2E_TOOLS)/base/bin
lint: # e2e/install.sh lint installs golangci-lint
	env golangci-lint run ./...
	cd e2e && golangci-lint run ./...

e2e: build # the binary against real registries and stores; e2e/install.sh base installs them
	@# Built here, or each package that runs in parallel would compile them for itself.
	cd e2e && for tool in registry fake-gcs-server conformance; do go tool -n $$tool >/dev/null || exit; done
	$(E2E) test -tags $(TAGS) -vet=off -count=1 -timeout 20m $$(go list ./... | grep -v /cluster)

e2e-cluster: build # Helm and a real kubelet, as root; e2e/install.sh cluster installs them
	$(E2E) test -tags $(TAGS) -vet=off -count=1 -timeout 25m ./cluster/...

demo: build # a missing bucket: the stock registry beside the gate
	$(E2E) run -tags $(TAGS) ./demo

bench: build # the gate beside its peers, on an otherwise idle machine; ARGS='-run front' picks a group
	$(E2E) run -tags $(TAGS) ./bench $(ARGS)

soak: DURATION ?= 10m
soak: SEED ?= 1
soak: build # faults on a seeded schedule, crowds of connections, and the limits; `make e2e` has a short run
	$(E2E) test -tags $(TAGS) -vet=off -count=1 -timeout 0 -v ./soak -duration $(DURATION) -seed $(SEED)

fuzz: FUZZTIME ?= 1m
fuzz: # each fuzzer in turn
	grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ name; do \
		go test -tags $(TAGS) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s "./$${file%/*}" || exit; done
