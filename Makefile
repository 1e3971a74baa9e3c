CARGO ?= cargo
# Where test-releases keeps its Debian roots, about 800 MB each.
ROOTS ?= /var/tmp/gpuvet-roots

NEED = tests/cluster/packages.sh install
SCRIPTS = .ci/run $(shell find . -name target -prune -o -name '*.sh' -print)

.PHONY: help build demo test test-releases lint model

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs and the plugin into target/release
	$(CARGO) build --release

demo: ## Watch gpuvet at work on a throw-away Slurm cluster with simulated GPUs
	@$(NEED) build slurm accounting
	$(CARGO) build --workspace --lib --bins --examples
	@"$${CARGO_TARGET_DIR:-target}/debug/examples/demo"

test: ## Run every test, on this machine's Slurm
	@$(NEED) build slurm accounting metrics outages
	$(CARGO) test --workspace

test-releases: ## Run the Slurm tests on Debian 12, 13 and testing (needs root)
	@$(NEED) build slurm accounting roots
	tests/cluster/releases.sh "$(ROOTS)" $(CARGO) test --workspace --test slurm

model: ## Drive the planner through ten million random steps (MODEL_STEPS, MODEL_SEED)
	MODEL_STEPS=$${MODEL_STEPS:-10000000} $(CARGO) test --lib plan::simulation -- --nocapture

lint: ## Run rustfmt, clippy and shellcheck, and compare the Slurm bindings with bindgen's
	@$(NEED) build lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	shellcheck $(SCRIPTS)
	slurm-sys/check-bindings.sh
