# Cargo.toml is the one place where the version is set.
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
CONTAINER_TOOL ?= docker
KUBECTL ?= kubectl
# The kustomization to deploy and undeploy, relative to this directory.
CONFIG ?= config/default
# Where `make dist` puts its files.
DIST ?= dist
# How many cluster tests run at once. They mostly wait, so this is more than there are cores. Each takes about 0.5 GiB.
AT_ONCE ?= 6
# The simulation is many times as fast if this crate is optimized. Its dependencies need not be built again for that.
OPTIMIZED := $(addprefix --config profile.dev.package.node-readiness-controller.,opt-level=2 debug-assertions=false incremental=false)
CHART_FILES := $(addprefix config/,rbac/controller.yaml rbac/users.yaml manager/flow-schema.yaml components/join-gate/join-gate.yaml \
	components/monitoring/alerts.yaml components/secure-metrics/secure-metrics.yaml components/webhook/webhook.yaml \
	components/checks/checks.yaml components/timeout-condition/timeout-condition.yaml \
	components/timeout-replace/timeout-replace.yaml components/inject-tolerations/inject-tolerations.yaml \
	components/inject-tolerations/configmap-role.yaml)
SCRIPTS := $(wildcard .ci/*) config/deploy config/dist config/image tests/e2e/isolate tests/e2e/boot
WITH_TOOLS := PATH="$(CURDIR)/.tools/bin:$$PATH"
VERSION_LABEL := --label org.opencontainers.image.version=$(VERSION)
need_image = $(if $(IMG),,$(error Set IMG to your image, as REPOSITORY:TAG))

.PHONY: help version tools release-tools demo sandbox test build-tests test-week test-cluster test-unit simulate e2e test-promtool test-upgrade test-install lint bench chaos crds dist image reporter-image deploy undeploy

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-16s%s\n", $$1, $$2}' Makefile

version: ## Print the version
	@echo $(VERSION)

tools: ## Install the control plane, kubectl and Helm in .tools
	@.ci/install-tools

release-tools: tools
	@.ci/install-tools release

demo: tools ## Watch a node be held and released on a throwaway cluster
	@cargo build --locked --bins --example demo
	@cargo run --quiet --example demo

sandbox: tools ## Keep that cluster up until Ctrl-C
	@cargo build --locked --bins --example demo
	@cargo run --quiet --example demo -- --sandbox

# Cargo builds one thing at a time. The unit tests come before the simulation, so that the cluster tests have started by the
# time that its long build begins.
ifndef K8S
test: tools ## Run the unit tests, the simulation, and the tests against a real control plane; K8S=1.30.3 runs the last on that version
	@.ci/steps build-tests
	@.ci/steps test-week test-cluster 'test-unit simulate'
else
test: tools
	@.ci/install-tools $(K8S)
	KUBEBUILDER_ASSETS='$(CURDIR)/.tools/kubernetes-$(K8S)/bin' cargo test --locked --test cluster -- --test-threads=$(AT_ONCE) --exact \
		$$(awk -v minor=$(word 2,$(subst ., ,$(K8S))) '/^[0-9]/ && substr($$1, 3) + 0 > minor {print "--skip", $$2}' tests/cluster/needs-newer-api.txt)
endif

build-tests:
	cargo test --locked --no-run

# The week is the longest test, so it starts at once. Its nodes die if they get too little of the processor, so the
# steps that run beside it have a lower priority.
test-week: tools
	cargo test --locked --test cluster -- week::

test-cluster: tools
	nice -n 5 cargo test --locked --test cluster -- --test-threads=$(AT_ONCE) --skip week::

test-unit:
	nice -n 5 cargo test --locked --lib --bins $(patsubst tests/%.rs,--test %,$(wildcard tests/*.rs))
	cargo test --locked --doc

simulate: ## Run 1,000 seeds of the simulation, or SEEDS of them, or tell the story of the one in SEED
	$(if $(SEEDS),SIMULATION_SEEDS=$(SEEDS)) $(if $(SEED),SIMULATION_SEED=$(SEED)) \
		nice -n 5 cargo test --locked $(OPTIMIZED) --lib -- --ignored --nocapture simulation

e2e: tools ## Run the manifests on real kubelets, or only the tests that match ONLY; needs root, cgroup v1 and apt
	@tests/e2e/isolate --check
	@.ci/install-node-tools
	cargo test --locked --test e2e --config 'target."cfg(all())".runner="tests/e2e/isolate"' -- --test-threads=1 $(ONLY)

test-promtool: tools ## Check the metrics and the alerts; needs promtool
	cargo test --locked --test cluster -- --ignored promtool

test-upgrade: tools ## Hand a live cluster from each release to this build and back; needs git history
	cargo test --locked --test cluster -- --ignored --test-threads=4 upgrade::

test-install: release-tools ## Check `cargo install` from a path and from git, and `make dist`; takes minutes
	cargo test --locked --test cluster -- --ignored --test-threads=1 packaging::

lint: tools ## Check formatting and dependencies, and run clippy, shellcheck and actionlint
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test e2e -- -D warnings
	$(WITH_TOOLS) cargo deny --locked check licenses bans sources
	$(WITH_TOOLS) shellcheck $(SCRIPTS)
	$(WITH_TOOLS) actionlint .github/workflows/*.yaml

bench: tools ## Measure against the floor; takes NODES, MOST_NODES, RULES, CONTROLLER and ONLY
	@cargo bench --locked --bench fleet -- $(if $(NODES),--nodes $(NODES)) $(if $(RULES),--rules $(RULES)) \
		$(if $(MOST_NODES),--most-nodes $(MOST_NODES)) $(if $(CONTROLLER),--controller $(CONTROLLER)) $(if $(ONLY),--only $(ONLY))

chaos: tools ## Run 50 chaos seeds, or SEEDS of them, or the one in SEED
	$(if $(SEEDS),CHAOS_SEEDS=$(SEEDS)) $(if $(SEED),CHAOS_SEED=$(SEED)) cargo test --locked --test cluster -- --ignored --nocapture many_seeds

crds: ## Generate crds/ from the types, and the chart's version and its copies of shared files
	cargo build --locked --bin node-readiness-controller
	cargo run --quiet -- crd | sed '/^---$$/,$$d' > crds/nodereadinessrules.yaml
	cargo run --quiet -- crd | sed '1,/^---$$/d' > crds/nodereadinessevaluations.yaml
	cp crds/*.yaml config/chart/crds/
	cp $(CHART_FILES) config/chart/files/
	sed -i -E 's/^(version|appVersion): .*/\1: $(VERSION)/' config/chart/Chart.yaml

dist: release-tools ## Build the files of a release in DIST, naming the image IMG and to be served from DIST_URL
	config/dist $(VERSION) '$(DIST)' '$(IMG)' '$(DIST_URL)'

image: ## Build the controller's image as IMG, for amd64 and arm64 where the builder can, or for PLATFORMS
	$(need_image)
	CONTAINER_TOOL='$(CONTAINER_TOOL)' config/image controller $(IMG) $(VERSION_LABEL) $(BUILD_FLAGS)

reporter-image: ## Build the reporter's image as IMG
	$(need_image)
	CONTAINER_TOOL='$(CONTAINER_TOOL)' config/image reporter $(IMG) $(VERSION_LABEL) $(BUILD_FLAGS)

deploy: ## Install the CRDs and CONFIG with the image IMG, in kubectl's current cluster
	$(need_image)
	KUBECTL='$(KUBECTL)' config/deploy $(CONFIG) $(IMG)

# The rules go first, while the controller is there to release their nodes. If it is not, this stops at the timeout
# with the rest untouched, and `kubectl readiness cleanup` is the way on.
undeploy: ## Delete every rule, which releases its nodes, and then CONFIG and the CRDs
	crd=$$($(KUBECTL) get -f crds/nodereadinessrules.yaml --ignore-not-found -o name) && \
		{ [ -z "$$crd" ] || $(KUBECTL) delete nodereadinessrules --all --timeout=5m; }
	$(KUBECTL) delete -k $(CONFIG) --ignore-not-found --wait=false
	$(KUBECTL) delete -f crds --ignore-not-found
