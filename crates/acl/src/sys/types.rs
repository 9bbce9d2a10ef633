//! ACL's enums and opaque handles.

use std::ffi::{c_char, c_int, c_void};
use std::fmt;

/// C enums are integers with named values, not Rust enums: the other side may pass any value.
macro_rules! c_enums {
    ($($(#[$doc:meta])* $name:ident { $($constant:ident = $c_name:ident = $value:literal,)* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, PartialEq, Eq, Hash)]
            #[repr(transparent)]
            pub struct $name(pub c_int);

            impl $name {
                $(
                    #[doc = concat!("`", stringify!($c_name), "`.")]
                    pub const $constant: Self = Self($value);
                )*

                /// The name of the constant that has this value.
                pub fn name(self) -> Option<&'static str> {
                    match self.0 {
                        $($value => Some(stringify!($constant)),)*
                        _ => None,
                    }
                }

                /// The constant of this name.
                pub fn from_name(name: &str) -> Option<Self> {
                    match name {
                        $(stringify!($constant) => Some(Self::$constant),)*
                        _ => None,
                    }
                }
            }

            impl fmt::Debug for $name {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    match self.name() {
                        Some(name) => f.write_str(name),
                        None => self.0.fmt(f),
                    }
                }
            }
        )*

        /// The C name and value of every constant declared here.
        pub const CONSTANTS: &[(&str, c_int)] = &[$($((stringify!($c_name), $value),)*)*];
    };
}

c_enums! {
    /// The result of a call.
    #[must_use]
    aclError {
        SUCCESS = ACL_SUCCESS = 0,
        INVALID_PARAM = ACL_ERROR_INVALID_PARAM = 100000,
        UNINITIALIZED = ACL_ERROR_UNINITIALIZE = 100001,
        REPEAT_INITIALIZE = ACL_ERROR_REPEAT_INITIALIZE = 100002,
        WRITE_FILE = ACL_ERROR_WRITE_FILE = 100004,
        OP_INPUT_NOT_MATCH = ACL_ERROR_OP_INPUT_NOT_MATCH = 100021,
        OP_OUTPUT_NOT_MATCH = ACL_ERROR_OP_OUTPUT_NOT_MATCH = 100022,
        OP_ATTR_NOT_MATCH = ACL_ERROR_OP_ATTR_NOT_MATCH = 100023,
        OP_NOT_FOUND = ACL_ERROR_OP_NOT_FOUND = 100024,
        UNSUPPORTED_DATA_TYPE = ACL_ERROR_UNSUPPORTED_DATA_TYPE = 100026,
        FORMAT_NOT_MATCH = ACL_ERROR_FORMAT_NOT_MATCH = 100027,
        REPEAT_FINALIZE = ACL_ERROR_REPEAT_FINALIZE = 100037,
        INVALID_DEVICE = ACL_ERROR_RT_INVALID_DEVICEID = 107001,
        NO_CONTEXT = ACL_ERROR_RT_CONTEXT_NULL = 107002,
        STREAM_OF_OTHER_CONTEXT = ACL_ERROR_RT_STREAM_CONTEXT = 107003,
        RUNTIME_PARAM_INVALID = ACL_ERROR_RT_PARAM_INVALID = 107000,
        MODEL_CONTEXT = ACL_ERROR_RT_MODEL_CONTEXT = 107004,
        STREAM_SUBSCRIBE = ACL_ERROR_RT_STREAM_SUBSCRIBE = 107011,
        STREAM_NO_CALLBACK_THREAD = ACL_ERROR_RT_STREAM_NO_CB_REG = 107015,
        TASK_TIMEOUT = ACL_ERROR_RT_TASK_TIMEOUT = 107020,
        CAPTURE_DEPENDENCY = ACL_ERROR_RT_CAPTURE_DEPENDENCY = 107024,
        STREAM_UNJOINED = ACL_ERROR_RT_STREAM_UNJOINED = 107025,
        MODEL_CAPTURED = ACL_ERROR_RT_MODEL_CAPTURED = 107026,
        STREAM_CAPTURED = ACL_ERROR_RT_STREAM_CAPTURED = 107027,
        EVENT_CAPTURED = ACL_ERROR_RT_EVENT_CAPTURED = 107028,
        STREAM_NOT_CAPTURED = ACL_ERROR_RT_STREAM_NOT_CAPTURED = 107029,
        CAPTURE_MODE_NOT_SUPPORTED = ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT = 107030,
        STREAM_CAPTURE_IMPLICIT = ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT = 107031,
        STREAM_CAPTURE_CONFLICT = ACL_ERROR_STREAM_CAPTURE_CONFLICT = 107032,
        TASK_GROUP_STATUS = ACL_ERROR_STREAM_TASK_GROUP_STATUS = 107033,
        STREAM_CAPTURE_UNMATCHED = ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED = 107036,
        STREAM_CAPTURE_WRONG_THREAD = ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD = 107038,
        CAPTURE_MODE_BLOCKS_ASYNC = ACL_ERROR_RT_CAPTURE_MODE_BLOCK_ASYNC = 107041,
        GE_PARAM_INVALID = ACL_ERROR_GE_PARAM_INVALID = 145000,
        BAD_ALLOC = ACL_ERROR_BAD_ALLOC = 200000,
        API_NOT_SUPPORTED = ACL_ERROR_API_NOT_SUPPORT = 200001,
        FEATURE_NOT_SUPPORTED = ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
        OUT_OF_MEMORY = ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
        NO_DEVICE = ACL_ERROR_RT_NO_DEVICE = 207004,
        NO_STREAM_RESOURCE = ACL_ERROR_RT_NO_STREAM_RESOURCE = 207008,
        FAILURE = ACL_ERROR_FAILURE = 500001,
        GE_FAILURE = ACL_ERROR_GE_FAILURE = 500002,
        RUNTIME_INTERNAL = ACL_ERROR_RT_INTERNAL_ERROR = 507000,
        TASK_TYPE_NOT_SUPPORTED = ACL_ERROR_RT_TASK_TYPE_NOT_SUPPORT = 507009,
        REPORT_TIMEOUT = ACL_ERROR_RT_REPORT_TIMEOUT = 507012,
        AI_CORE_EXCEPTION = ACL_ERROR_RT_AICORE_EXCEPTION = 507015,
        AI_CPU_EXCEPTION = ACL_ERROR_RT_AICPU_EXCEPTION = 507018,
        STREAM_SYNC_TIMEOUT = ACL_ERROR_RT_STREAM_SYNC_TIMEOUT = 507046,
        STREAM_CAPTURE_INVALIDATED = ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED = 507903,
    }

    /// The type of a tensor's elements.
    aclDataType {
        UNDEFINED = ACL_DT_UNDEFINED = -1,
        FLOAT32 = ACL_FLOAT = 0,
        FLOAT16 = ACL_FLOAT16 = 1,
        INT8 = ACL_INT8 = 2,
        INT32 = ACL_INT32 = 3,
        UINT8 = ACL_UINT8 = 4,
        INT16 = ACL_INT16 = 6,
        UINT16 = ACL_UINT16 = 7,
        UINT32 = ACL_UINT32 = 8,
        INT64 = ACL_INT64 = 9,
        UINT64 = ACL_UINT64 = 10,
        FLOAT64 = ACL_DOUBLE = 11,
        BOOL = ACL_BOOL = 12,
        BFLOAT16 = ACL_BF16 = 27,
        UINT1 = ACL_UINT1 = 30,
    }

    /// The order of a tensor's elements.
    aclFormat {
        UNDEFINED = ACL_FORMAT_UNDEFINED = -1,
        NCHW = ACL_FORMAT_NCHW = 0,
        NHWC = ACL_FORMAT_NHWC = 1,
        ND = ACL_FORMAT_ND = 2,
        NC1HWC0 = ACL_FORMAT_NC1HWC0 = 3,
        FRACTAL_Z = ACL_FORMAT_FRACTAL_Z = 4,
        HWCN = ACL_FORMAT_HWCN = 16,
        NDHWC = ACL_FORMAT_NDHWC = 27,
        FRACTAL_NZ = ACL_FORMAT_FRACTAL_NZ = 29,
        NCDHW = ACL_FORMAT_NCDHW = 30,
        NDC1HWC0 = ACL_FORMAT_NDC1HWC0 = 32,
        FRACTAL_Z_3D = ACL_FRACTAL_Z_3D = 33,
        NC = ACL_FORMAT_NC = 35,
        NCL = ACL_FORMAT_NCL = 47,
    }

    /// A setting of the operator compiler. Settings are shared by the whole process.
    aclCompileOpt {
        PRECISION_MODE = ACL_PRECISION_MODE = 0,
        CACHE_MODE = ACL_OP_COMPILER_CACHE_MODE = 7,
        CACHE_DIR = ACL_OP_COMPILER_CACHE_DIR = 8,
        JIT_COMPILE = ACL_OP_JIT_COMPILE = 10,
        DETERMINISTIC = ACL_OP_DETERMINISTIC = 11,
        ALLOW_HF32 = ACL_ALLOW_HF32 = 14,
    }

    /// Where an input's data lies.
    aclMemType {
        DEVICE = ACL_MEMTYPE_DEVICE = 0,
        HOST = ACL_MEMTYPE_HOST = 1,
        HOST_COMPILE_INDEPENDENT = ACL_MEMTYPE_HOST_COMPILE_INDEPENDENT = 2,
    }

    /// The direction of a copy.
    aclrtMemcpyKind {
        HOST_TO_HOST = ACL_MEMCPY_HOST_TO_HOST = 0,
        HOST_TO_DEVICE = ACL_MEMCPY_HOST_TO_DEVICE = 1,
        DEVICE_TO_HOST = ACL_MEMCPY_DEVICE_TO_HOST = 2,
        DEVICE_TO_DEVICE = ACL_MEMCPY_DEVICE_TO_DEVICE = 3,
    }

    /// The page size of an allocation.
    aclrtMemMallocPolicy { HUGE_FIRST = ACL_MEM_MALLOC_HUGE_FIRST = 0, }

    /// A kind of device memory.
    aclrtMemAttr { HBM = ACL_HBM_MEM = 1, }

    /// The unit that should run an operator.
    aclopEngineType { SYSTEM = ACL_ENGINE_SYS = 0, }

    /// Where an operator is defined.
    aclopCompileType { SYSTEM = ACL_COMPILE_SYS = 0, }

    /// A part of the toolkit that has a version.
    aclCANNPackageName { DRIVER = ACL_PKG_NAME_DRIVER = 7, }

    /// Where the client runs.
    aclrtRunMode { HOST = ACL_HOST = 1, }

    /// What floating-point overflow gives.
    aclrtFloatOverflowMode {
        SATURATION = ACL_RT_OVERFLOW_MODE_SATURATION = 0,
        INF_NAN = ACL_RT_OVERFLOW_MODE_INFNAN = 1,
    }

    /// Whether a stream has reached an event.
    aclrtEventRecordedStatus {
        NOT_READY = ACL_EVENT_RECORDED_STATUS_NOT_READY = 0,
        COMPLETE = ACL_EVENT_RECORDED_STATUS_COMPLETE = 1,
    }

    /// Whether a stream has finished its work.
    aclrtStreamStatus {
        COMPLETE = ACL_STREAM_STATUS_COMPLETE = 0,
        NOT_READY = ACL_STREAM_STATUS_NOT_READY = 1,
    }

    /// A setting of the runtime.
    aclSysParamOpt { DETERMINISTIC = ACL_OPT_DETERMINISTIC = 0, }

    /// Which threads may not copy or fill synchronously during a capture.
    aclmdlRICaptureMode {
        GLOBAL = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL = 0,
        THREAD_LOCAL = ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL = 1,
        RELAXED = ACL_MODEL_RI_CAPTURE_MODE_RELAXED = 2,
    }

    /// Whether a stream is capturing.
    aclmdlRICaptureStatus {
        NONE = ACL_MODEL_RI_CAPTURE_STATUS_NONE = 0,
        ACTIVE = ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE = 1,
        INVALIDATED = ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED = 2,
    }

    /// Whether a stream waits for a callback to return.
    aclrtCallbackBlockType {
        NO_BLOCK = ACL_CALLBACK_NO_BLOCK = 0,
        BLOCK = ACL_CALLBACK_BLOCK = 1,
    }

    /// Where memory lies.
    aclrtMemLocationType {
        HOST = ACL_MEM_LOCATION_TYPE_HOST = 0,
        DEVICE = ACL_MEM_LOCATION_TYPE_DEVICE = 1,
        UNREGISTERED = ACL_MEM_LOCATION_TYPE_UNREGISTERED = 2,
    }

    /// A property of a device, for `aclGetDeviceCapability`.
    aclDeviceInfo {
        AI_CORES = ACL_DEVICE_INFO_AI_CORE_NUM = 0,
        VECTOR_CORES = ACL_DEVICE_INFO_VECTOR_CORE_NUM = 1,
        L2_BYTES = ACL_DEVICE_INFO_L2_SIZE = 2,
    }

    /// A property of a device, for `aclrtGetDeviceInfo`.
    aclrtDevAttr {
        AI_CORES = ACL_DEV_ATTR_AICORE_CORE_NUM = 101,
        CUBE_CORES = ACL_DEV_ATTR_CUBE_CORE_NUM = 102,
        VECTOR_CORES = ACL_DEV_ATTR_VECTOR_CORE_NUM = 201,
        MEMORY_BYTES = ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE = 301,
        L2_BYTES = ACL_DEV_ATTR_L2_CACHE_SIZE = 302,
    }

    /// A kind of core.
    aclrtDevResLimitType {
        CUBE = ACL_RT_DEV_RES_CUBE_CORE = 0,
        VECTOR = ACL_RT_DEV_RES_VECTOR_CORE = 1,
    }

    /// The result of a call to HCCL.
    #[must_use]
    HcclResult {
        SUCCESS = HCCL_SUCCESS = 0,
        BAD_PARAMETER = HCCL_E_PARA = 1,
        INTERNAL = HCCL_E_INTERNAL = 4,
        NOT_SUPPORTED = HCCL_E_NOT_SUPPORT = 5,
        TIMEOUT = HCCL_E_TIMEOUT = 9,
        RUNTIME = HCCL_E_RUNTIME = 15,
    }

    /// How a collective combines values.
    HcclReduceOp {
        SUM = HCCL_REDUCE_SUM = 0,
        PROD = HCCL_REDUCE_PROD = 1,
        MAX = HCCL_REDUCE_MAX = 2,
        MIN = HCCL_REDUCE_MIN = 3,
    }

    /// The type of a collective's elements.
    HcclDataType {
        INT8 = HCCL_DATA_TYPE_INT8 = 0,
        INT16 = HCCL_DATA_TYPE_INT16 = 1,
        INT32 = HCCL_DATA_TYPE_INT32 = 2,
        FLOAT16 = HCCL_DATA_TYPE_FP16 = 3,
        FLOAT32 = HCCL_DATA_TYPE_FP32 = 4,
        INT64 = HCCL_DATA_TYPE_INT64 = 5,
        UINT64 = HCCL_DATA_TYPE_UINT64 = 6,
        UINT8 = HCCL_DATA_TYPE_UINT8 = 7,
        UINT16 = HCCL_DATA_TYPE_UINT16 = 8,
        UINT32 = HCCL_DATA_TYPE_UINT32 = 9,
        FLOAT64 = HCCL_DATA_TYPE_FP64 = 10,
        BFLOAT16 = HCCL_DATA_TYPE_BFP16 = 11,
        HIFLOAT8 = HCCL_DATA_TYPE_HIF8 = 14,
        FLOAT8_E4M3 = HCCL_DATA_TYPE_FP8E4M3 = 15,
        FLOAT8_E5M2 = HCCL_DATA_TYPE_FP8E5M2 = 16,
        FLOAT8_E8M0 = HCCL_DATA_TYPE_FP8E8M0 = 17,
    }

    /// The direction of one transfer in a batch.
    HcclSendRecvType {
        SEND = HCCL_SEND = 0,
        RECEIVE = HCCL_RECV = 1,
    }
}

/// A context: the streams and resources of one device.
pub type aclrtContext = *mut c_void;
/// An ordered queue of work. Null is the context's default stream.
pub type aclrtStream = *mut c_void;
/// A point in a stream.
pub type aclrtEvent = *mut c_void;
/// A captured graph.
pub type aclmdlRI = *mut c_void;
/// Operators of a graph that can be replaced.
pub type aclrtTaskGrp = *mut c_void;
/// Physical memory, which has no address until it is mapped.
pub type aclrtDrvMemHandle = *mut c_void;
/// A host function that a stream runs.
pub type aclrtCallback = Option<unsafe extern "C" fn(*mut c_void)>;
/// A group of ranks, as one of them holds it.
pub type HcclComm = *mut c_void;

/// A version, as C strings.
#[repr(C)]
pub struct aclCANNPackageVersion {
    /// All of it.
    pub text: [c_char; 128],
    /// Its major, minor, release and patch numbers.
    pub parts: [[c_char; 64]; 4],
    /// Unused.
    pub reserved: [c_char; 128],
}

macro_rules! opaque {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[repr(C)]
        pub struct $name([u8; 0]);
    )*};
}

opaque! {
    /// A tensor's dtype, shapes and formats.
    aclTensorDesc;
    /// An address and a size.
    aclDataBuffer;
    /// An operator's attributes.
    aclopAttr;
    /// A compiled operator.
    aclopHandle;
    /// Hints for an allocation.
    aclrtMallocConfig;
}
