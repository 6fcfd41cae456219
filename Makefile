# Every target does its own set-up: .venv, host packages, an engine and the image. See CONTRIBUTING.md.
BIN := .venv/bin
WITH_ENGINE := scripts/with-engine.sh
TEST_PACKAGES := git ssh:openssh-client chromium npm openssl
ON_HOST := $(WITH_ENGINE) $(BIN)/python -m tests.hosts
HOST_PYTEST := $(BIN)/pytest -p no:cacheprovider -m $(if $(SHORT),short,everywhere) $(PYTEST_ARGS)
CONFORMANCE := tests/conformance tests/environments tests/tasks/test_follow_ups.py tests/teams/test_in_containers.py
CLUSTER_PACKAGES := containerd docker:docker.io ip:iproute2 nft:nftables
ENGINES := $(if $(SHORT),,podman newest-docker) rootless-podman rootless-docker

.PHONY: help demo live fast test test-more test-cluster test-engines test-modern real soak lint bench bench-cluster stop-engine

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: ## Run the main job with a scripted model; needs no key
	@scripts/packages.sh git
	@scripts/venv.sh
	@$(WITH_ENGINE) --keep $(BIN)/covey demo

live: ## Run it against the real model API with your key, for a few cents
	@scripts/packages.sh git
	@scripts/venv.sh
	@$(WITH_ENGINE) --keep $(BIN)/covey demo --live

fast: ## Run the quick tests, which need no engine
	@scripts/packages.sh git
	@scripts/venv.sh test
	@$(BIN)/pytest -n 2 -m 'not slow and not long and not more' $(PYTEST_ARGS)

test: ## Run the tests, in real containers
	@scripts/packages.sh $(TEST_PACKAGES)
	@scripts/venv.sh test
	@$(WITH_ENGINE) $(BIN)/pytest -n 3 $(PYTEST_ARGS)

test-more: ## Run the slow tests of rarer cases; SHORT=1 for those of the service, the check and environments
	@scripts/packages.sh $(TEST_PACKAGES)
	@scripts/venv.sh test
	@$(WITH_ENGINE) $(BIN)/pytest -n 3 -m more $(if $(SHORT),tests/service tests/checks tests/environments) $(PYTEST_ARGS)

test-cluster: ## Test on two nodes of Kubernetes, or on the cluster of CLUSTER=covey.toml; SHORT=1 for a few tests
	@scripts/packages.sh git $(if $(CLUSTER),,$(CLUSTER_PACKAGES))
	@scripts/venv.sh test
ifdef CLUSTER
	@$(BIN)/python -m tests.hosts $(CLUSTER) $(HOST_PYTEST) $(CONFORMANCE) tests/hosts/test_cluster_network.py
else
	@$(ON_HOST) cluster sh -ec '$(HOST_PYTEST) -n 3 $(CONFORMANCE) tests/hosts/test_cluster_network.py; \
		$(HOST_PYTEST) tests/hosts/test_chart.py tests/hosts/test_cluster_faults.py'
endif

test-engines: ## Test on Podman, Debian's newest Docker, the rootless engines and compose; SHORT=1 for a few tests
	@scripts/packages.sh git docker:docker.io docker-compose ip:iproute2 podman runc catatonit newuidmap:uidmap rootlesskit mmdebstrap
	@scripts/venv.sh test
	@set -e; for engine in $(ENGINES); do echo "==> $$engine"; $(ON_HOST) $$engine $(HOST_PYTEST) -n 2 $(CONFORMANCE); done
	@$(ON_HOST) docker $(HOST_PYTEST) tests/hosts/test_compose.py

test-modern: ## Test each engine, SELinux and the systemd unit on an emulated Debian 13
	@scripts/packages.sh git docker:docker.io mmdebstrap mke2fs:e2fsprogs
	@scripts/venv.sh test
	@$(WITH_ENGINE) $(BIN)/pytest -p no:cacheprovider -v tests/hosts/test_modern.py $(PYTEST_ARGS)

real: ## Run the main job and each verdict on real projects, and try real test runners, LiteLLM and a private crate
	@scripts/packages.sh git cargo
	@scripts/venv.sh test
	@$(WITH_ENGINE) $(BIN)/pytest -m '' -v tests/real tests/wall/test_private_indexes.py $(PYTEST_ARGS)

soak: ## Fuzz, run a whole night and the long fault suite, and try each of Claude Code's settings
	@scripts/packages.sh $(TEST_PACKAGES)
	@scripts/venv.sh soak
	@COVEY_SOAK=1 $(WITH_ENGINE) $(BIN)/pytest -m '' -rP tests/fuzz tests/faults tests/service/test_states.py tests/checks/test_against_a_clone.py tests/claude/test_every_setting.py $(PYTEST_ARGS)

lint: ## Check style, types and the direction of imports
	@scripts/venv.sh lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: ## Measure speed against its targets
	@scripts/packages.sh git tinyproxy:tinyproxy-bin
	@scripts/venv.sh
	@$(WITH_ENGINE) $(BIN)/python -m bench $(BENCH_ARGS)

bench-cluster: ## Measure sandboxes as pods, on two nodes of Kubernetes
	@scripts/packages.sh git $(CLUSTER_PACKAGES)
	@scripts/venv.sh test
	@$(ON_HOST) cluster $(BIN)/python -m bench cluster

stop-engine: ## Stop this checkout's private engine, if it has one
	@scripts/private-engine.sh stop
