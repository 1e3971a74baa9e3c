//! The simulated library, loaded and called as a real client would.
#![allow(unsafe_code)]

use std::sync::mpsc;
use std::time::Duration;
use std::{env, mem, thread};

use nvml_sim::{Board, Call, LinkState, Scenario, Simulator, code};
use nvml_wrapper::{Nvml, error::NvmlError};
use nvml_wrapper_sys::bindings::{nvmlFieldValue_t, nvmlGpuFabricInfo_v3_t};
use tempfile::TempDir;

struct Machine {
    simulator: Simulator,
    _dir: TempDir,
}

impl Machine {
    fn new(board: Board, edit: impl FnOnce(&mut Scenario)) -> Self {
        let mut scenario = board.scenario("n1");
        edit(&mut scenario);
        let dir = TempDir::new().unwrap();
        let built = env::current_exe()
            .unwrap()
            .with_file_name(Simulator::BUILT_NAME);
        let simulator = Simulator::install(&built, dir.path(), &scenario).unwrap();
        Self {
            simulator,
            _dir: dir,
        }
    }

    fn init(&self) -> Result<Nvml, NvmlError> {
        Nvml::builder()
            .lib_path(self.simulator.library().as_os_str())
            .init()
    }
}

fn exports(nvml: &Nvml, call: Call) -> bool {
    // SAFETY: the symbol is only looked up, never used.
    unsafe {
        nvml.lib()
            .__library
            .get::<*const ()>(call.symbol().as_bytes())
    }
    .is_ok()
}

fn field(nvml: &Nvml, gpu: u32, id: u32, scope: u32) -> Result<u64, u32> {
    let device = nvml.device_by_index(gpu).unwrap();
    // SAFETY: all zeros is a valid field, the count matches it, and the union starts zeroed.
    unsafe {
        let mut field = nvmlFieldValue_t {
            fieldId: id,
            scopeId: scope,
            ..mem::zeroed()
        };
        let status = nvml
            .lib()
            .nvmlDeviceGetFieldValues(device.handle(), 1, &mut field);
        assert_eq!(status, code::SUCCESS);
        match field.nvmlReturn {
            code::SUCCESS => Ok(field.value.ullVal),
            error => Err(error),
        }
    }
}

#[test]
fn boards_show_their_gpus_and_links() {
    for (board, gpus, links_up) in [
        (Board::V100, 4, 6),
        (Board::T4, 1, 0),
        (Board::A100Unbridged, 4, 0),
        (Board::H100, 8, 18),
        (Board::H100Bridged, 2, 12),
        (Board::ThirtySixLinks, 4, 36),
    ] {
        let nvml = Machine::new(board, |_| {}).init().unwrap();
        assert_eq!(nvml.device_count().unwrap(), gpus, "{board:?}");
        let device = nvml.device_by_index(gpus - 1).unwrap();
        let is_up = |link: &u32| device.link_wrapper_for(*link).is_active().unwrap_or(false);
        assert_eq!((0..40).filter(is_up).count(), links_up, "{board:?}");
        assert_eq!(device.uuid().unwrap().len(), 40);
    }
}

#[test]
fn a_machine_without_gpus_has_no_driver_but_counts_its_inits() {
    let machine = Machine::new(Board::NoGpu, |_| {});
    for inits in 1..=2 {
        assert!(matches!(machine.init(), Err(NvmlError::DriverNotLoaded)));
        assert_eq!(machine.simulator.inits().unwrap(), inits);
    }
}

#[test]
fn every_call_is_exported_unless_it_was_removed() {
    let machine = Machine::new(Board::H100, |s| s.remove_symbol(Call::GpuFabricInfo));
    let nvml = machine.init().unwrap();
    let missing: Vec<_> = Call::all().filter(|call| !exports(&nvml, *call)).collect();
    assert_eq!(missing, [Call::GpuFabricInfo]);
}

#[test]
fn a_fault_hits_only_its_own_gpu_and_scope() {
    let machine = Machine::new(Board::B200, |s| {
        s.lose_gpu(5, code::UNKNOWN);
        s.gpus[1].links[3].state = LinkState::Asleep;
        s.inject(Call::Temperature.returns(250).on_gpu(0));
        s.inject(Call::Field(220).fails(code::NOT_READY).in_scope(7));
    });
    let nvml = machine.init().unwrap();
    let temperature = |gpu| {
        let sensor = nvml_wrapper::enum_wrappers::device::TemperatureSensor::Gpu;
        nvml.device_by_index(gpu)?.temperature(sensor)
    };
    assert_eq!(temperature(0).unwrap(), 250);
    assert_eq!(temperature(1).unwrap(), 34);
    assert!(matches!(temperature(5), Err(NvmlError::Unknown)));
    assert_eq!(field(&nvml, 1, 165, 3), Ok(2));
    assert_eq!(field(&nvml, 1, 220, 6), Ok(4095));
    assert_eq!(field(&nvml, 1, 220, 7), Err(code::NOT_READY));
    assert_eq!(field(&nvml, 1, 161, 0), Err(code::NOT_SUPPORTED));
}

#[test]
fn a_hung_gpu_does_not_hold_up_the_others() {
    let machine = Machine::new(Board::H100, |s| s.inject(Call::Name.hangs().on_gpu(0)));
    let nvml: &Nvml = Box::leak(Box::new(machine.init().unwrap()));
    let (answered, answers) = mpsc::channel();
    for gpu in 0..2 {
        let answered = answered.clone();
        thread::spawn(move || {
            nvml.device_by_index(gpu).unwrap().name().unwrap();
            answered.send(gpu)
        });
    }
    assert_eq!(answers.recv(), Ok(1));
    assert!(answers.recv_timeout(Duration::from_millis(100)).is_err());
}

#[test]
fn an_older_driver_refuses_the_newer_fabric_struct() {
    let nvml = Machine::new(Board::Gb200, |s| s.fabric_version = 2)
        .init()
        .unwrap();
    let device = nvml.device_by_index(0).unwrap();
    // SAFETY: all zeros is a valid struct, and it is as long as either version.
    let ask = |version| unsafe {
        let mut info = nvmlGpuFabricInfo_v3_t {
            version,
            ..mem::zeroed()
        };
        let status = nvml
            .lib()
            .nvmlDeviceGetGpuFabricInfoV(device.handle(), &mut info);
        (status, info.cliqueId, info.healthSummary)
    };
    assert_eq!(ask(0x0300_0028), (code::ARGUMENT_VERSION_MISMATCH, 0, 0));
    assert_eq!(ask(0x0200_0024), (code::SUCCESS, 32766, 0));
}
