//! ACL's enums and opaque handles.

use std::ffi::{c_int, c_void};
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
        GE_PARAM_INVALID = ACL_ERROR_GE_PARAM_INVALID = 145000,
        BAD_ALLOC = ACL_ERROR_BAD_ALLOC = 200000,
        API_NOT_SUPPORTED = ACL_ERROR_API_NOT_SUPPORT = 200001,
        FEATURE_NOT_SUPPORTED = ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
        OUT_OF_MEMORY = ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
        NO_DEVICE = ACL_ERROR_RT_NO_DEVICE = 207004,
        FAILURE = ACL_ERROR_FAILURE = 500001,
        GE_FAILURE = ACL_ERROR_GE_FAILURE = 500002,
        AI_CORE_EXCEPTION = ACL_ERROR_RT_AICORE_EXCEPTION = 507015,
        AI_CPU_EXCEPTION = ACL_ERROR_RT_AICPU_EXCEPTION = 507018,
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

    /// Where the client runs.
    aclrtRunMode { HOST = ACL_HOST = 1, }

    /// What floating-point overflow gives.
    aclrtFloatOverflowMode {
        SATURATION = ACL_RT_OVERFLOW_MODE_SATURATION = 0,
        INF_NAN = ACL_RT_OVERFLOW_MODE_INFNAN = 1,
    }

    /// Whether a stream has reached an event.
    aclrtEventRecordedStatus { COMPLETE = ACL_EVENT_RECORDED_STATUS_COMPLETE = 1, }

    /// Whether a stream has finished its work.
    aclrtStreamStatus { COMPLETE = ACL_STREAM_STATUS_COMPLETE = 0, }

    /// A setting of the runtime.
    aclSysParamOpt { DETERMINISTIC = ACL_OPT_DETERMINISTIC = 0, }
}

/// A context: the streams and resources of one device.
pub type aclrtContext = *mut c_void;
/// An ordered queue of work. Null is the context's default stream.
pub type aclrtStream = *mut c_void;
/// A point in a stream.
pub type aclrtEvent = *mut c_void;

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
}
