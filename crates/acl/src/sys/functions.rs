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
                fn aclmdlRICaptureBegin(stream: aclrtStream, mode: aclmdlRICaptureMode) -> aclError;
                fn aclmdlRICaptureGetInfo(
                    stream: aclrtStream, status: *mut aclmdlRICaptureStatus, graph: *mut aclmdlRI
                ) -> aclError;
                fn aclmdlRICaptureEnd(stream: aclrtStream, graph: *mut aclmdlRI) -> aclError;
                fn aclmdlRIExecuteAsync(graph: aclmdlRI, stream: aclrtStream) -> aclError;
                fn aclmdlRIDestroy(graph: aclmdlRI) -> aclError;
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
                fn aclsysGetCANNVersion(package: aclCANNPackageName, version: *mut aclCANNPackageVersion) -> aclError;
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
                fn aclrtMallocHostWithCfg(address: *mut *mut c_void, size: u64, hints: *mut aclrtMallocConfig) -> aclError;
                fn aclrtHostRegisterV2(address: *mut c_void, size: u64, flags: u32) -> aclError;
                fn aclrtHostUnregister(address: *mut c_void) -> aclError;
                fn aclrtPointerGetAttributes(address: *const c_void, attributes: *mut aclrtPtrAttributes) -> aclError;
                fn aclrtMemcpyAsyncWithCondition(
                    dst: *mut c_void, capacity: usize, src: *const c_void, count: usize, kind: aclrtMemcpyKind,
                    stream: aclrtStream
                ) -> aclError;
                fn aclrtReserveMemAddress(
                    address: *mut *mut c_void, size: usize, alignment: usize, wanted: *mut c_void, flags: u64
                ) -> aclError;
                fn aclrtReleaseMemAddress(address: *mut c_void) -> aclError;
                fn aclrtMallocPhysical(
                    piece: *mut aclrtDrvMemHandle, size: usize, properties: *const aclrtPhysicalMemProp, flags: u64
                ) -> aclError;
                fn aclrtFreePhysical(piece: aclrtDrvMemHandle) -> aclError;
                fn aclrtMapMem(
                    address: *mut c_void, size: usize, offset: usize, piece: aclrtDrvMemHandle, flags: u64
                ) -> aclError;
                fn aclrtUnmapMem(address: *mut c_void) -> aclError;
                fn aclrtGetPrimaryCtxState(device: i32, flags: *mut u32, active: *mut i32) -> aclError;
                fn aclGetDeviceCapability(device: u32, property: aclDeviceInfo, value: *mut i64) -> aclError;
                fn aclrtGetDeviceInfo(device: u32, property: aclrtDevAttr, value: *mut i64) -> aclError;
                fn aclrtGetDeviceResLimit(device: i32, kind: aclrtDevResLimitType, value: *mut u32) -> aclError;
                fn aclrtGetResInCurrentThread(kind: aclrtDevResLimitType, value: *mut u32) -> aclError;
                fn aclrtDeviceGetUuid(device: i32, uuid: *mut aclrtUuid) -> aclError;
                fn aclrtGetLogicDevIdByUserDevId(device: i32, physical: *mut i32) -> aclError;
                fn aclrtDeviceCanAccessPeer(can: *mut i32, device: i32, peer: i32) -> aclError;
                fn aclrtDeviceEnablePeerAccess(peer: i32, flags: u32) -> aclError;
                fn aclrtDeviceDisablePeerAccess(peer: i32) -> aclError;
                fn aclrtStreamGetId(stream: aclrtStream, id: *mut i32) -> aclError;
                fn aclrtEventGetTimestamp(event: aclrtEvent, microseconds: *mut u64) -> aclError;
                fn aclrtValueWrite(address: *mut c_void, value: u64, flags: u32, stream: aclrtStream) -> aclError;
                fn aclrtValueWait(address: *mut c_void, value: u64, test: u32, stream: aclrtStream) -> aclError;
                fn aclrtSubscribeReport(thread: u64, stream: aclrtStream) -> aclError;
                fn aclrtUnSubscribeReport(thread: u64, stream: aclrtStream) -> aclError;
                fn aclrtProcessReport(timeout: i32) -> aclError;
                fn aclrtLaunchCallback(
                    function: aclrtCallback, data: *mut c_void, blocking: aclrtCallbackBlockType, stream: aclrtStream
                ) -> aclError;
                fn aclrtLaunchHostFunc(stream: aclrtStream, function: aclrtCallback, data: *mut c_void) -> aclError;
                fn aclmdlRICaptureThreadExchangeMode(mode: *mut aclmdlRICaptureMode) -> aclError;
                fn aclmdlRICaptureTaskGrpBegin(stream: aclrtStream) -> aclError;
                fn aclmdlRICaptureTaskGrpEnd(stream: aclrtStream, group: *mut aclrtTaskGrp) -> aclError;
                fn aclmdlRICaptureTaskUpdateBegin(stream: aclrtStream, group: aclrtTaskGrp) -> aclError;
                fn aclmdlRICaptureTaskUpdateEnd(stream: aclrtStream) -> aclError;
                fn aclmdlRIGetId(graph: aclmdlRI, id: *mut u32) -> aclError;
                fn HcclGetRootInfo(root: *mut HcclRootInfo) -> HcclResult;
                fn HcclCommInitRootInfo(size: u32, root: *const HcclRootInfo, rank: u32, comm: *mut HcclComm) -> HcclResult;
                fn HcclCommInitRootInfoConfig(
                    size: u32, root: *const HcclRootInfo, rank: u32, config: *const HcclCommConfig, comm: *mut HcclComm
                ) -> HcclResult;
                fn HcclCreateSubCommConfig(
                    parent: *mut HcclComm, size: u32, ranks: *mut u32, id: u64, rank: u32, config: *mut HcclCommConfig,
                    comm: *mut HcclComm
                ) -> HcclResult;
                fn HcclCommDestroy(comm: HcclComm) -> HcclResult;
                fn HcclGetCommConfigCapability() -> u32;
                fn HcclGetCommName(comm: HcclComm, name: *mut c_char) -> HcclResult;
                fn HcclGetRankSize(comm: HcclComm, size: *mut u32) -> HcclResult;
                fn HcclGetRankId(comm: HcclComm, rank: *mut u32) -> HcclResult;
                fn HcclGetCommAsyncError(comm: HcclComm, error: *mut HcclResult) -> HcclResult;
                fn HcclBarrier(comm: HcclComm, stream: aclrtStream) -> HcclResult;
                fn HcclAllReduce(
                    input: *mut c_void, output: *mut c_void, count: u64, dtype: HcclDataType, op: HcclReduceOp,
                    comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclReduce(
                    input: *mut c_void, output: *mut c_void, count: u64, dtype: HcclDataType, op: HcclReduceOp, root: u32,
                    comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclReduceScatter(
                    input: *mut c_void, output: *mut c_void, count: u64, dtype: HcclDataType, op: HcclReduceOp,
                    comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclReduceScatterV(
                    input: *mut c_void, counts: *const c_void, offsets: *const c_void, output: *mut c_void, count: u64,
                    dtype: HcclDataType, op: HcclReduceOp, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclBroadcast(
                    buffer: *mut c_void, count: u64, dtype: HcclDataType, root: u32, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclScatter(
                    input: *mut c_void, output: *mut c_void, count: u64, dtype: HcclDataType, root: u32, comm: HcclComm,
                    stream: aclrtStream
                ) -> HcclResult;
                fn HcclAllGather(
                    input: *mut c_void, output: *mut c_void, count: u64, dtype: HcclDataType, comm: HcclComm,
                    stream: aclrtStream
                ) -> HcclResult;
                fn HcclAllGatherV(
                    input: *mut c_void, count: u64, output: *mut c_void, counts: *const c_void, offsets: *const c_void,
                    dtype: HcclDataType, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclAlltoAll(
                    input: *const c_void, input_count: u64, input_dtype: HcclDataType, output: *const c_void,
                    output_count: u64, output_dtype: HcclDataType, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclAlltoAllV(
                    input: *const c_void, input_counts: *const c_void, input_offsets: *const c_void,
                    input_dtype: HcclDataType, output: *const c_void, output_counts: *const c_void,
                    output_offsets: *const c_void, output_dtype: HcclDataType, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclAlltoAllVC(
                    input: *const c_void, counts: *const c_void, input_dtype: HcclDataType, output: *const c_void,
                    output_dtype: HcclDataType, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclSend(
                    input: *mut c_void, count: u64, dtype: HcclDataType, peer: u32, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclRecv(
                    output: *mut c_void, count: u64, dtype: HcclDataType, peer: u32, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclBatchSendRecv(
                    items: *mut HcclSendRecvItem, count: u32, comm: HcclComm, stream: aclrtStream
                ) -> HcclResult;
                fn HcclGroupStart() -> HcclResult;
                fn HcclGroupEnd() -> HcclResult;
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
