# Every target does its own set-up: .venv, host packages, an engine and the image. See docs/install.md.
BIN := .venv/bin
WITH_ENGINE := scripts/with-engine.sh
TEST_PACKAGES := git ssh:openssh-client chromium npm openssl

.PHONY: help demo live fast test real soak lint bench stop-engine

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
	@$(BIN)/pytest -n 2 -m 'not slow and not long' $(PYTEST_ARGS)

test: ## Run the tests, in real containers
	@scripts/packages.sh $(TEST_PACKAGES)
	@scripts/venv.sh test
	@$(WITH_ENGINE) $(BIN)/pytest -n 3 $(PYTEST_ARGS)

real: ## Run the main job on published source packages, through LiteLLM, and with a private crate
	@scripts/packages.sh git cargo
	@scripts/venv.sh test
	@$(WITH_ENGINE) $(BIN)/pytest -m '' -v tests/real tests/wall/test_private_indexes.py $(PYTEST_ARGS)

soak: ## Fuzz, run a whole night and the long fault suite, and try each of Claude Code's settings
	@scripts/packages.sh $(TEST_PACKAGES)
	@scripts/venv.sh soak
	@COVEY_SOAK=1 $(WITH_ENGINE) $(BIN)/pytest -m '' -rP tests/fuzz tests/faults tests/service/test_states.py tests/claude/test_every_setting.py $(PYTEST_ARGS)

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

stop-engine: ## Stop this checkout's private engine, if it has one
	@scripts/private-engine.sh stop
