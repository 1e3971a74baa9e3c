CARGO ?= cargo
# Where test-releases keeps its Debian roots, and test-vm its guests, about 800 MB each.
ROOTS ?= /var/tmp/gpuvet-roots
# For test-torch: a Python environment with PyTorch. micromamba makes it if it is missing.
TORCH ?= /var/tmp/gpuvet-torch
# For test-upgrade: the commit of the release before this one, and where its packages are kept.
PREVIOUS ?= 8dcb833
PREVIOUS_PACKAGES ?= /var/tmp/gpuvet-$(PREVIOUS)
# For test-vm: the Debian releases.
SUITES ?= bookworm forky
# For test-vm and test-aarch64: words from the names of the tests to run, if not all.
CASES ?=

PREFIX ?= /usr/local
DESTDIR ?=
# For deb and rpm: x86_64 or aarch64.
ARCH ?= $(shell uname -m)

TARGET = $(or $(CARGO_TARGET_DIR),target)
PORTABLE = $(TARGET)/$(ARCH)-unknown-linux-gnu/release
# The manual pages are written by the program itself.
EMULATOR = $(if $(filter $(ARCH),$(shell uname -m)),,qemu-$(ARCH) -L /usr/$(ARCH)-linux-gnu)
PEER = $(abspath $(TARGET)/tools/peer)
PTXAS = $(abspath $(TARGET)/tools/ptxas)
RUFF = $(abspath $(TARGET)/tools/ruff)
NEED = tests/cluster/packages.sh install
SCRIPTS = .ci/run etc/retry.sbatch $(shell find . -name target -prune -o -name '*.sh' -print)
C_SOURCES = $(shell find . -name target -prune -o -name '*.c' -print)

# Most tests wait for a Slurm cluster of their own, so more of them than cores can run at once.
export RUST_TEST_THREADS ?= 8

.PHONY: model help build install uninstall deb rpm portable demo bench bench-fleet lint ptx check-ptx
.PHONY: build-tests roots guests test test-releases test-vm test-packages test-upgrade test-aarch64 test-torch model

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build the programs and the plugin into target/release
	$(CARGO) build --release --locked

# Under sudo there is often no cargo, and then `make build` must have been run.
install: ## Install under PREFIX (/usr/local), and below DESTDIR if that is set
	@if command -v $(CARGO) >/dev/null; then $(MAKE) build; fi
	packaging/install.sh "$(TARGET)/release" "$(PREFIX)" "$(DESTDIR)"

uninstall: ## Remove what install put under PREFIX; the configuration and the history stay
	packaging/uninstall.sh "$(DESTDIR)$(PREFIX)"

deb: ## Build a Debian package into dist/; it needs only glibc 2.28
rpm: ## Build an RPM package into dist/; it needs only glibc 2.28
deb rpm: portable
	EMULATOR="$(EMULATOR)" packaging/package.sh $@ $(ARCH) "$(PORTABLE)" dist

portable:
	@$(NEED) build packages
	packaging/build.sh $(ARCH) build --release

demo: ## Watch gpuvet at work on a throw-away Slurm cluster with simulated GPUs
	@$(NEED) build slurm accounting
	$(CARGO) build --workspace --lib --bins --examples
	@"$(TARGET)/debug/examples/demo"

# gpucm 0.0.2 does not start with a later OpenTelemetry.
bench: ## Measure the hooks and the plugin against a bare NVML client and Meta's health check
	@$(NEED) build slurm bench
	packaging/venv.sh "$(PEER)" gpucm==0.0.2 $(addsuffix ==1.38.0,opentelemetry-api opentelemetry-sdk opentelemetry-exporter-otlp)
	HEALTH_CHECKS="$(PEER)/bin/health_checks" $(CARGO) bench --bench gate

bench-fleet: ## Measure scan against grep, report against the size of its input, and nodes
	$(CARGO) bench --bench fleet

build-tests:
	$(CARGO) test --workspace --no-run

roots:
	printf '%s\n' trixie forky | xargs -P 2 -I SUITE tests/cluster/mkroot.sh SUITE "$(ROOTS)/SUITE"

guests:
	printf '%s\n' $(SUITES) | xargs -I SUITE tests/vm/mkimage.sh SUITE "$(ROOTS)/SUITE-vm"

test: ## Run every test that needs no guest, on this machine's Slurm
	@$(NEED) build slurm accounting metrics outages
	$(CARGO) test --workspace

test-releases: ## Run the Slurm tests on Debian 12, 13 and testing (needs root)
	@$(NEED) build slurm accounting roots
	tests/cluster/releases.sh "$(ROOTS)" $(CARGO) test --workspace --test slurm --test doctor

test-vm: ## Run the tests on a real kernel, in qemu guests of Debian 12 and testing (needs root)
	@$(NEED) build roots vm
	tests/vm/run.sh "$(ROOTS)" "$(SUITES)" \
		$(CARGO) test --workspace --test vm -- --ignored --test-threads=1 --nocapture $(CASES)

test-packages: deb rpm build-tests ## Install, use, upgrade and remove the packages, in overlays (needs root)
	@$(NEED) slurm accounting
	packaging/test.sh "$$(ls -t dist/*.deb | head -1)" "$$(ls -t dist/*.rpm | head -1)" "$(TARGET)/debug/examples/installed"

test-upgrade: deb rpm ## Upgrade from the previous release's packages and roll back, under jobs and holds (needs root)
	@$(NEED) slurm accounting
	packaging/build-release.sh $(PREVIOUS) "$(PREVIOUS_PACKAGES)"
	$(CARGO) build -p rig --example upgrade
	packaging/test-upgrade.sh "$(PREVIOUS_PACKAGES)/gpuvet.deb" "$$(ls -t dist/*.deb | head -1)" "$(TARGET)/debug/examples/upgrade"
	packaging/test-upgrade.sh "$(PREVIOUS_PACKAGES)/gpuvet.rpm" "$$(ls -t dist/*.rpm | head -1)" "$(TARGET)/debug/examples/upgrade"

# Under qemu, posix_spawn cannot report a missing program, which one test needs.
test-aarch64: ## Run the node's and the plugin's tests for aarch64, under qemu
	@$(NEED) build packages aarch64
	packaging/test-aarch64.sh --test node --test plugin -- --skip a_missing_helper $(CASES)

test-torch: ## Run the torchrun recipe of docs/users.md, with PyTorch on the CPU (needs root)
	@$(NEED) build slurm
	[ -x "$(TORCH)/bin/torchrun" ] || micromamba create -y -p "$(TORCH)" -c conda-forge 'pytorch=*=cpu_generic*' python=3.12 numpy
	TORCH="$(TORCH)" $(CARGO) test --workspace --test slurm torchrun -- --ignored --nocapture

model: ## Drive the hooks and the watcher through five million random steps (MODEL_STEPS, MODEL_SEED)
	MODEL_STEPS=$${MODEL_STEPS:-5000000} $(CARGO) test --lib hooks::simulation -- --nocapture

lint: check-ptx ## Run rustfmt, clippy, shellcheck, ruff, cppcheck and check-ptx, and compare the Slurm bindings with bindgen's
	@$(NEED) build lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets -- -D warnings
	shellcheck $(SCRIPTS)
	packaging/venv.sh "$(RUFF)" ruff==0.14.0
	"$(RUFF)/bin/ruff" check --no-cache tests/torch
	cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability $(C_SOURCES)
	slurm-sys/check-bindings.sh

ptx: ## Compile kernels/kernels.c into the PTX that is checked in
	@$(NEED) kernels
	kernels/ptx.sh build

check-ptx: ## Fail if that PTX is out of date, or if NVIDIA's ptxas refuses it
	@$(NEED) kernels
	packaging/venv.sh "$(PTXAS)" nvidia-cuda-nvcc-cu12==12.9.86
	kernels/ptx.sh check "$$(find "$(PTXAS)" -type f -name ptxas)"
