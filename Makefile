GOLANGCI_VERSION := v2.15.0
GOLANGCI ?= $(CURDIR)/bin/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
FUZZTIME ?= 10s
# Packages tested at once. Many start servers, and -race makes each one heavy.
PARALLEL ?= 2

# Runs a command in every module of go.work, and fails if it failed in any.
in_each_module = dirs=$$(go list -m -f '{{.Dir}}') && echo "$$dirs" | { \
	status=0; while read -r dir; do (cd "$$dir" && $(1)) </dev/null || status=1; done; exit $$status; }

.PHONY: test test-browser lint bench fuzz

test:
	@scripts/need redis-server redis-server redis
	@$(call in_each_module,SNOWSHED_REQUIRE_SERVERS=1 go test -race -p $(PARALLEL) ./...)

test-browser:
	@scripts/need chromium chromium --cask chromium
	cd examples && SNOWSHED_REQUIRE_SERVERS=1 go test -race -p $(PARALLEL) -tags browser -run Dashboard ./...

lint:
	@test -x "$(GOLANGCI)" || GOWORK=off GOBIN="$$(dirname "$(GOLANGCI)")" \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	@$(call in_each_module,go vet -tags browser ./... && "$(GOLANGCI)" run --allow-parallel-runners ./...)

bench:
	cd bench && go run .

fuzz:
	@$(call in_each_module,"$(CURDIR)/scripts/fuzz" $(FUZZTIME))
