//! The list of ACL's functions.

/// Hands the signature of every function to the macro `$callback`, in two groups.
///
/// `used` are those that Jumar calls. A library must have them, but for those of an [`Interface`](crate::Interface).
/// `provided` are those that the emulator also implements for other clients. The types are those of
/// [`sys`](crate::sys), which must be in scope.
#[doc(hidden)]
#[macro_export]
macro_rules! with_functions {
    ($callback:ident) => {
        $callback! {
            used {
                fn aclInit(config_path: *const c_char) -> aclError;
                fn aclGetRecentErrMsg() -> *const c_char;
                fn aclSetCompileopt(option: aclCompileOpt, value: *const c_char) -> aclError;
                fn aclGetCompileoptSize(option: aclCompileOpt) -> usize;
                fn aclrtGetSocName() -> *const c_char;
                fn aclrtGetDeviceCount(count: *mut u32) -> aclError;
                fn aclrtSetDevice(device: i32) -> aclError;
                fn aclrtResetDevice(device: i32) -> aclError;
                fn aclrtGetCurrentContext(context: *mut aclrtContext) -> aclError;
                fn aclrtSetCurrentContext(context: aclrtContext) -> aclError;
                fn aclrtCreateStream(stream: *mut aclrtStream) -> aclError;
                fn aclrtSynchronizeStream(stream: aclrtStream) -> aclError;
                fn aclrtDestroyStream(stream: aclrtStream) -> aclError;
                fn aclrtCreateEventExWithFlag(event: *mut aclrtEvent, flag: u32) -> aclError;
                fn aclrtDestroyEvent(event: aclrtEvent) -> aclError;
                fn aclrtRecordEvent(event: aclrtEvent, stream: aclrtStream) -> aclError;
                fn aclrtStreamWaitEvent(stream: aclrtStream, event: aclrtEvent) -> aclError;
                fn aclrtMalloc(address: *mut *mut c_void, size: usize, policy: aclrtMemMallocPolicy) -> aclError;
                fn aclrtFree(address: *mut c_void) -> aclError;
                fn aclrtGetMemInfo(kind: aclrtMemAttr, free: *mut usize, total: *mut usize) -> aclError;
                fn aclrtMemcpy(
                    dst: *mut c_void, capacity: usize, src: *const c_void, count: usize, kind: aclrtMemcpyKind
                ) -> aclError;
                fn aclrtMemcpyAsync(
                    dst: *mut c_void, capacity: usize, src: *const c_void, count: usize, kind: aclrtMemcpyKind,
                    stream: aclrtStream
                ) -> aclError;
                fn aclCreateTensorDesc(
                    dtype: aclDataType, rank: c_int, dims: *const i64, format: aclFormat
                ) -> *mut aclTensorDesc;
                fn aclDestroyTensorDesc(desc: *const aclTensorDesc) -> ();
                fn aclSetTensorFormat(desc: *mut aclTensorDesc, format: aclFormat) -> aclError;
                fn aclSetTensorShape(desc: *mut aclTensorDesc, rank: c_int, dims: *const i64) -> aclError;
                fn aclSetTensorOriginShape(desc: *mut aclTensorDesc, rank: c_int, dims: *const i64) -> aclError;
                fn aclSetTensorDescName(desc: *mut aclTensorDesc, name: *const c_char) -> ();
                fn aclSetTensorPlaceMent(desc: *mut aclTensorDesc, placement: aclMemType) -> aclError;
                fn aclSetTensorConst(desc: *mut aclTensorDesc, data: *mut c_void, size: usize) -> aclError;
                fn aclCreateDataBuffer(data: *mut c_void, size: usize) -> *mut aclDataBuffer;
                fn aclUpdateDataBuffer(buffer: *mut aclDataBuffer, data: *mut c_void, size: usize) -> aclError;
                fn aclDestroyDataBuffer(buffer: *const aclDataBuffer) -> aclError;
                fn aclopCreateAttr() -> *mut aclopAttr;
                fn aclopDestroyAttr(attr: *const aclopAttr) -> ();
                fn aclopSetAttrBool(attr: *mut aclopAttr, name: *const c_char, value: u8) -> aclError;
                fn aclopSetAttrInt(attr: *mut aclopAttr, name: *const c_char, value: i64) -> aclError;
                fn aclopSetAttrFloat(attr: *mut aclopAttr, name: *const c_char, value: f32) -> aclError;
                fn aclopSetAttrString(attr: *mut aclopAttr, name: *const c_char, value: *const c_char) -> aclError;
                fn aclopSetAttrDataType(attr: *mut aclopAttr, name: *const c_char, value: aclDataType) -> aclError;
                fn aclopSetAttrListBool(
                    attr: *mut aclopAttr, name: *const c_char, count: c_int, values: *const u8
                ) -> aclError;
                fn aclopSetAttrListInt(
                    attr: *mut aclopAttr, name: *const c_char, count: c_int, values: *const i64
                ) -> aclError;
                fn aclopSetAttrListFloat(
                    attr: *mut aclopAttr, name: *const c_char, count: c_int, values: *const f32
                ) -> aclError;
                fn aclopCompile(
                    op: *const c_char, input_count: c_int, input_descs: *const *const aclTensorDesc,
                    output_count: c_int, output_descs: *const *const aclTensorDesc, attr: *const aclopAttr,
                    engine: aclopEngineType, compile: aclopCompileType, path: *const c_char
                ) -> aclError;
                fn aclopExecuteV2(
                    op: *const c_char, input_count: c_int, input_descs: *mut *mut aclTensorDesc,
                    inputs: *mut *mut aclDataBuffer, output_count: c_int, output_descs: *mut *mut aclTensorDesc,
                    outputs: *mut *mut aclDataBuffer, attr: *mut aclopAttr, stream: aclrtStream
                ) -> aclError;
                fn aclopCreateHandle(
                    op: *const c_char, input_count: c_int, input_descs: *const *const aclTensorDesc,
                    output_count: c_int, output_descs: *const *const aclTensorDesc, attr: *const aclopAttr,
                    handle: *mut *mut aclopHandle
                ) -> aclError;
                fn aclopExecWithHandle(
                    handle: *mut aclopHandle, input_count: c_int, inputs: *const *const aclDataBuffer,
                    output_count: c_int, outputs: *const *mut aclDataBuffer, stream: aclrtStream
                ) -> aclError;
                fn aclopDestroyHandle(handle: *mut aclopHandle) -> ();
            }
            provided {
                fn aclFinalize() -> aclError;
                fn aclGetCompileopt(option: aclCompileOpt, value: *mut c_char, capacity: usize) -> aclError;
                fn aclrtGetVersion(major: *mut i32, minor: *mut i32, patch: *mut i32) -> aclError;
                fn aclrtGetRunMode(mode: *mut aclrtRunMode) -> aclError;
                fn aclrtGetDevice(device: *mut i32) -> aclError;
                fn aclrtSetDeviceSatMode(mode: aclrtFloatOverflowMode) -> aclError;
                fn aclrtGetSysParamOpt(option: aclSysParamOpt, value: *mut i64) -> aclError;
                fn aclrtCreateContext(context: *mut aclrtContext, device: i32) -> aclError;
                fn aclrtDestroyContext(context: aclrtContext) -> aclError;
                fn aclrtCreateStreamWithConfig(stream: *mut aclrtStream, priority: u32, flag: u32) -> aclError;
                fn aclrtDestroyStreamForce(stream: aclrtStream) -> aclError;
                fn aclrtSynchronizeStreamWithTimeout(stream: aclrtStream, timeout: i32) -> aclError;
                fn aclrtSynchronizeDevice() -> aclError;
                fn aclrtSynchronizeDeviceWithTimeout(timeout: i32) -> aclError;
                fn aclrtCreateEvent(event: *mut aclrtEvent) -> aclError;
                fn aclrtCreateEventWithFlag(event: *mut aclrtEvent, flag: u32) -> aclError;
                fn aclrtResetEvent(event: aclrtEvent, stream: aclrtStream) -> aclError;
                fn aclrtQueryEventStatus(event: aclrtEvent, status: *mut aclrtEventRecordedStatus) -> aclError;
                fn aclrtSynchronizeEvent(event: aclrtEvent) -> aclError;
                fn aclrtEventElapsedTime(milliseconds: *mut f32, start: aclrtEvent, end: aclrtEvent) -> aclError;
                fn aclrtStreamQuery(stream: aclrtStream, status: *mut aclrtStreamStatus) -> aclError;
                fn aclrtMallocAlign32(address: *mut *mut c_void, size: usize, policy: aclrtMemMallocPolicy) -> aclError;
                fn aclrtMallocHost(address: *mut *mut c_void, size: usize) -> aclError;
                fn aclrtFreeHost(address: *mut c_void) -> aclError;
                fn aclrtMemset(dst: *mut c_void, capacity: usize, value: i32, count: usize) -> aclError;
                fn aclrtMemsetAsync(
                    dst: *mut c_void, capacity: usize, value: i32, count: usize, stream: aclrtStream
                ) -> aclError;
                fn aclDataTypeSize(dtype: aclDataType) -> usize;
                fn aclSetTensorStorageFormat(desc: *mut aclTensorDesc, format: aclFormat) -> aclError;
                fn aclSetTensorStorageShape(desc: *mut aclTensorDesc, rank: c_int, dims: *const i64) -> aclError;
                fn aclSetTensorOriginFormat(desc: *mut aclTensorDesc, format: aclFormat) -> aclError;
                fn aclSetTensorDynamicInput(desc: *mut aclTensorDesc, name: *const c_char) -> aclError;
                fn aclGetTensorDescType(desc: *const aclTensorDesc) -> aclDataType;
                fn aclGetTensorDescFormat(desc: *const aclTensorDesc) -> aclFormat;
                fn aclGetTensorDescNumDims(desc: *const aclTensorDesc) -> usize;
                fn aclGetTensorDescDimV2(desc: *const aclTensorDesc, axis: usize, size: *mut i64) -> aclError;
                fn aclGetTensorDescSize(desc: *const aclTensorDesc) -> usize;
                fn aclGetDataBufferAddr(buffer: *const aclDataBuffer) -> *mut c_void;
                fn aclGetDataBufferSizeV2(buffer: *const aclDataBuffer) -> usize;
                fn aclopSetAttrListListInt(
                    attr: *mut aclopAttr, name: *const c_char, count: c_int, lengths: *const c_int,
                    lists: *const *const i64
                ) -> aclError;
                fn aclopSetAttrListString(
                    attr: *mut aclopAttr, name: *const c_char, count: c_int, values: *mut *const c_char
                ) -> aclError;
                fn aclopSetAttrListDataType(
                    attr: *mut aclopAttr, name: *const c_char, count: c_int, values: *const aclDataType
                ) -> aclError;
                fn aclopCompileAndExecute(
                    op: *const c_char, input_count: c_int, input_descs: *const *const aclTensorDesc,
                    inputs: *const *const aclDataBuffer, output_count: c_int, output_descs: *const *const aclTensorDesc,
                    outputs: *const *mut aclDataBuffer, attr: *const aclopAttr, engine: aclopEngineType,
                    compile: aclopCompileType, path: *const c_char, stream: aclrtStream
                ) -> aclError;
                fn aclopCompileAndExecuteV2(
                    op: *const c_char, input_count: c_int, input_descs: *mut *mut aclTensorDesc,
                    inputs: *mut *mut aclDataBuffer, output_count: c_int, output_descs: *mut *mut aclTensorDesc,
                    outputs: *mut *mut aclDataBuffer, attr: *mut aclopAttr, engine: aclopEngineType,
                    compile: aclopCompileType, path: *const c_char, stream: aclrtStream
                ) -> aclError;
            }
        }
    };
}
