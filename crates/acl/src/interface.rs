//! The parts of ACL that a CANN may lack.

use crate::sys::Table;

/// The names of some of the table's functions. A misspelt one does not compile.
macro_rules! functions {
    ($($name:ident)*) => {{
        const _: &[usize] = &[$(std::mem::offset_of!(Table, $name)),*];
        &[$(stringify!($name)),*]
    }};
}

/// Functions that are of use only together. Libraries that lack one of them lose that interface, and nothing else.
///
/// Every function that belongs to none is the runtime's, and must be there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interface {
    /// Single operators that are compiled on the user's machine.
    Aclop,
    /// Prebuilt operators, in libraries of their own.
    Aclnn,
    /// Waits between streams.
    Events,
    /// Capturing work, and replaying it.
    Capture,
}

impl Interface {
    /// Every interface.
    pub const ALL: &[Self] = &[Self::Aclop, Self::Aclnn, Self::Events, Self::Capture];

    /// What messages call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aclop => "aclop",
            Self::Aclnn => "aclnn",
            Self::Events => "events",
            Self::Capture => "graph capture",
        }
    }

    /// Its functions in ACL's own table.
    pub fn functions(self) -> &'static [&'static str] {
        match self {
            Self::Aclop => functions! {
                aclopCompile aclopExecuteV2 aclopCreateHandle aclopExecWithHandle aclopDestroyHandle
                aclSetCompileopt aclGetCompileoptSize
                aclCreateTensorDesc aclDestroyTensorDesc aclSetTensorFormat aclSetTensorShape aclSetTensorOriginShape
                aclSetTensorDescName aclSetTensorPlaceMent aclSetTensorConst
                aclCreateDataBuffer aclUpdateDataBuffer aclDestroyDataBuffer
                aclopCreateAttr aclopDestroyAttr aclopSetAttrBool aclopSetAttrInt aclopSetAttrFloat aclopSetAttrString
                aclopSetAttrDataType aclopSetAttrListBool aclopSetAttrListInt aclopSetAttrListFloat
            },
            Self::Aclnn => &[],
            Self::Events => functions! {
                aclrtCreateEventExWithFlag aclrtDestroyEvent aclrtRecordEvent aclrtStreamWaitEvent
            },
            Self::Capture => functions! {
                aclmdlRICaptureBegin aclmdlRICaptureGetInfo aclmdlRICaptureEnd aclmdlRIExecuteAsync aclmdlRIDestroy
            },
        }
    }
}
