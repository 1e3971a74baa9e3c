//! The calls that the library answers, and the ways they can be made to misbehave.

use serde::{Deserialize, Serialize};

use crate::code::Code;

const FIELDS: [u32; 20] = [
    1, 3, 4, 91, 142, 143, 144, 145, 147, 161, 162, 163, 164, 165, 170, 171, 213, 214, 220, 230,
];

macro_rules! calls {
    ($($call:ident = $symbol:literal,)*) => {
        /// One NVML function, or one field of `nvmlDeviceGetFieldValues`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Call {
            $(#[doc = $symbol] $call,)*
            /// One field, by id. It fails by itself, inside a call that succeeds.
            Field(u32),
        }

        impl Call {
            /// Every function and field that is simulated.
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$call),*].into_iter().chain(FIELDS.map(Self::Field))
            }

            /// The exported symbol behind this call.
            pub fn symbol(self) -> &'static str {
                match self {
                    $(Self::$call => $symbol,)*
                    Self::Field(_) => Self::FieldValues.symbol(),
                }
            }
        }
    };
}

calls! {
    Init = "nvmlInit_v2",
    Shutdown = "nvmlShutdown",
    DriverVersion = "nvmlSystemGetDriverVersion",
    Count = "nvmlDeviceGetCount_v2",
    HandleByIndex = "nvmlDeviceGetHandleByIndex_v2",
    Uuid = "nvmlDeviceGetUUID",
    Name = "nvmlDeviceGetName",
    Serial = "nvmlDeviceGetSerial",
    MinorNumber = "nvmlDeviceGetMinorNumber",
    PciInfo = "nvmlDeviceGetPciInfo_v3",
    ModuleId = "nvmlDeviceGetModuleId",
    Architecture = "nvmlDeviceGetArchitecture",
    VbiosVersion = "nvmlDeviceGetVbiosVersion",
    BoardPartNumber = "nvmlDeviceGetBoardPartNumber",
    MemoryInfo = "nvmlDeviceGetMemoryInfo",
    PersistenceMode = "nvmlDeviceGetPersistenceMode",
    VirtualizationMode = "nvmlDeviceGetVirtualizationMode",
    MigMode = "nvmlDeviceGetMigMode",
    MaxMigDeviceCount = "nvmlDeviceGetMaxMigDeviceCount",
    MigDeviceHandleByIndex = "nvmlDeviceGetMigDeviceHandleByIndex",
    GpuInstanceId = "nvmlDeviceGetGpuInstanceId",
    NvLinkState = "nvmlDeviceGetNvLinkState",
    NvLinkVersion = "nvmlDeviceGetNvLinkVersion",
    NvLinkRemotePciInfo = "nvmlDeviceGetNvLinkRemotePciInfo_v2",
    NvLinkRemoteDeviceType = "nvmlDeviceGetNvLinkRemoteDeviceType",
    P2PStatus = "nvmlDeviceGetP2PStatus",
    TopologyCommonAncestor = "nvmlDeviceGetTopologyCommonAncestor",
    RemappedRows = "nvmlDeviceGetRemappedRows",
    RowRemapperHistogram = "nvmlDeviceGetRowRemapperHistogram",
    RetiredPages = "nvmlDeviceGetRetiredPages",
    RetiredPagesPendingStatus = "nvmlDeviceGetRetiredPagesPendingStatus",
    SramEccErrorStatus = "nvmlDeviceGetSramEccErrorStatus",
    RepairStatus = "nvmlDeviceGetRepairStatus",
    UnrepairableMemoryFlag = "nvmlDeviceGetUnrepairableMemoryFlag_v1",
    GpuFabricInfo = "nvmlDeviceGetGpuFabricInfo",
    GpuFabricInfoV = "nvmlDeviceGetGpuFabricInfoV",
    PlatformInfo = "nvmlDeviceGetPlatformInfo",
    Temperature = "nvmlDeviceGetTemperature",
    TemperatureThreshold = "nvmlDeviceGetTemperatureThreshold",
    CurrentClocksThrottleReasons = "nvmlDeviceGetCurrentClocksThrottleReasons",
    CurrPcieLinkWidth = "nvmlDeviceGetCurrPcieLinkWidth",
    MaxPcieLinkWidth = "nvmlDeviceGetMaxPcieLinkWidth",
    CurrPcieLinkGeneration = "nvmlDeviceGetCurrPcieLinkGeneration",
    MaxPcieLinkGeneration = "nvmlDeviceGetMaxPcieLinkGeneration",
    PcieReplayCounter = "nvmlDeviceGetPcieReplayCounter",
    EccMode = "nvmlDeviceGetEccMode",
    ComputeMode = "nvmlDeviceGetComputeMode",
    EnforcedPowerLimit = "nvmlDeviceGetEnforcedPowerLimit",
    ComputeProcesses = "nvmlDeviceGetComputeRunningProcesses_v3",
    GraphicsProcesses = "nvmlDeviceGetGraphicsRunningProcesses_v3",
    MpsProcesses = "nvmlDeviceGetMPSComputeRunningProcesses_v3",
    FieldValues = "nvmlDeviceGetFieldValues",
}

impl Call {
    /// This call returns `code`.
    pub fn fails(self, code: Code) -> Fault {
        self.with(Effect::Error(code))
    }

    /// This call succeeds with a raw value: see [`Effect::Value`].
    pub fn returns(self, value: u64) -> Fault {
        self.with(Effect::Value(value))
    }

    /// This call never returns.
    pub fn hangs(self) -> Fault {
        self.with(Effect::Hang)
    }

    /// This call has `effect`.
    pub fn with(self, effect: Effect) -> Fault {
        Fault {
            call: Some(self),
            ..Fault::every_call(effect)
        }
    }
}

/// What a call does in place of its proper work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// Returns this code and writes nothing.
    Error(Code),
    /// Succeeds with this value, cut to size, in each number that the call reports. Text is the
    /// value's little-endian bytes, so it need not be UTF-8. Handles are left as they are.
    Value(u64),
    /// Blocks until the process ends.
    Hang,
}

/// An [`Effect`] and where it applies: on every GPU and link, unless narrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    call: Option<Call>,
    gpu: Option<usize>,
    scope: Option<u32>,
    pub(crate) effect: Effect,
}

impl Fault {
    /// Every call has `effect`. With [`Fault::on_gpu`], this is a lost or hung GPU.
    pub fn every_call(effect: Effect) -> Self {
        Self {
            call: None,
            gpu: None,
            scope: None,
            effect,
        }
    }

    /// Narrows the fault to one GPU, by index. Calls that name no GPU, such as init, escape it.
    #[must_use]
    pub fn on_gpu(self, gpu: usize) -> Self {
        Self {
            gpu: Some(gpu),
            ..self
        }
    }

    /// Narrows the fault to one link, field scope, or second GPU of a pair.
    #[must_use]
    pub fn in_scope(self, scope: u32) -> Self {
        Self {
            scope: Some(scope),
            ..self
        }
    }

    pub(crate) fn hits(&self, call: Call, gpu: Option<usize>, scope: u32) -> bool {
        self.call.is_none_or(|own| own == call)
            && self.gpu.is_none_or(|own| Some(own) == gpu)
            && self.scope.is_none_or(|own| own == scope)
    }
}
