//! Kernels that are given as MLIR text.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use jumar_acl::Status;
use jumar_emulator::drop_in::*;

use crate::client::{Client, Outcome, acl, assert_fails, capture, made, outcome, read, replay, upload, write};

const VALUES: [f32; 6] = [3.0, -1.0, 4.0, 1.0, -5.0, 9.0];

/// A kernel from `%x` to `%y`. It loads `%n` elements from `%at`, which is the block's share, into a tile `%t` of eight.
fn kernel(body: &str) -> String {
    format!(
        "!T = tensor<8xf32>
        !G = memref<?xf32, strided<[1], offset: ?>>
        func.func @k(%lock: memref<?xi8>, %workspace: memref<?xi8>, %x: memref<?xf32>, %y: memref<?xf32>, %count: i64,
            %gx: i32, %gy: i32, %gz: i32, %ix: i32, %iy: i32, %iz: i32) attributes {{parallel_mode = \"simd\"}} {{
          %n = arith.index_cast %count : i64 to index
          %id = arith.index_cast %ix : i32 to index
          %at = arith.muli %id, %n : index
          %zero = arith.constant 0.0 : f32
          %empty = tensor.empty() : !T
          %from = memref.reinterpret_cast %x to offset: [%at], sizes: [%n], strides: [1] : memref<?xf32> to !G
          %to = memref.reinterpret_cast %y to offset: [%at], sizes: [%n], strides: [1] : memref<?xf32> to !G
          %buffer = memref.alloc() : memref<8xf32>
          %used = memref.subview %buffer[0] [%n] [1] : memref<8xf32> to !G
          memref.copy %from, %used : !G to !G
          %t = bufferization.to_tensor %buffer restrict writable : memref<8xf32>
          {body}
          %part = tensor.extract_slice %r[0] [%n] [1] : !T to tensor<?xf32>
          bufferization.materialize_in_destination %part in writable %to : (tensor<?xf32>, !G) -> ()
          return
        }}"
    )
}

const NEGATE: &str = "%r = arith.negf %t : !T";
const SUM: &str = "%e = tensor.empty() : tensor<f32>
    %first = linalg.fill ins(%zero : f32) outs(%e : tensor<f32>) -> tensor<f32>
    %sum = linalg.reduce {arith.addf} ins(%terms : !T) outs(%first : tensor<f32>) dimensions = [0]
    %r = linalg.broadcast ins(%sum : tensor<f32>) outs(%empty : !T) dimensions = [0]";
/// Zeros in the place of what was not loaded.
const MASKED: &str = "%terms = linalg.generic {
        indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = [\"parallel\"]
    } ins(%t : !T) outs(%empty : !T) {
    ^bb0(%in: f32, %out: f32):
      %i = linalg.index 0 : index
      %inside = arith.cmpi slt, %i, %n : index
      %kept = arith.select %inside, %in, %zero : f32
      linalg.yield %kept : f32
    } -> !T";

struct Loaded {
    binary: *mut c_void,
    function: *mut c_void,
}

impl Loaded {
    fn new(text: &str) -> Outcome<Self> {
        let binary = made!(|it| aclrtBinaryLoadFromData(text.as_ptr().cast(), text.len(), null(), it))?;
        let mut loaded = Self { binary, function: null_mut() };
        loaded.function = made!(|it| aclrtBinaryGetFunction(binary, c"k".as_ptr(), it))?;
        Ok(loaded)
    }

    fn launch(&self, client: &Client, [x, y]: [*mut c_void; 2], count: usize, blocks: u32) -> Outcome {
        let sync = made!(|it| aclrtGetHardwareSyncAddr(it)).ok().map(<*mut c_void>::addr);
        let wide = sync.into_iter().chain([0, 0, x.addr(), y.addr(), count]).flat_map(usize::to_le_bytes);
        let arguments: Vec<_> = wide.chain([blocks, 1, 1].into_iter().flat_map(u32::to_le_bytes)).collect();
        self.launch_with(client, &arguments, blocks)
    }

    fn launch_with(&self, client: &Client, arguments: &[u8], blocks: u32) -> Outcome {
        let (start, size) = (arguments.as_ptr().cast(), arguments.len());
        acl!(aclrtLaunchKernelWithHostArgs(
            self.function,
            blocks,
            client.stream,
            null_mut(),
            start,
            size,
            null_mut(),
            0
        ))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        outcome(aclrtBinaryUnLoad(self.binary), Status::SUCCESS).unwrap();
    }
}

fn run(client: &Client, text: &str, count: usize, blocks: u32) -> Outcome<Vec<f32>> {
    let (loaded, y) = (Loaded::new(text)?, upload(&[0.0_f32; 6]));
    loaded.launch(client, [upload(&VALUES), y], count, blocks).and(client.wait()).map(|()| read(y, 6))
}

#[test]
fn blocks_share_a_tensor_on_each_chip_that_has_vector_cores() {
    for soc in ["Ascend910B2", "Ascend910_9382", "Ascend950PR_9599"] {
        assert_eq!(run(&Client::new(soc), &kernel(NEGATE), 2, 3).unwrap(), VALUES.map(|value| -value));
    }
    let refused = run(&Client::new("Ascend910A"), &kernel(NEGATE), 2, 3);
    assert_fails(refused, Status::FEATURE_NOT_SUPPORTED, "no vector cores");
}

#[test]
fn a_sum_over_an_unfilled_tile_is_an_error_unless_it_is_masked() {
    let client = Client::new("Ascend910B2");
    let unmasked = kernel(&format!("%terms = arith.mulf %t, %t : !T\n{SUM}"));
    assert_fails(run(&client, &unmasked, 3, 2), Status::AI_CORE_EXCEPTION, "never filled");
    assert_eq!(run(&client, &kernel(&format!("{MASKED}\n{SUM}")), 3, 2).unwrap(), [6.0, 6.0, 6.0, 5.0, 5.0, 5.0]);
}

#[test]
fn a_comparison_does_not_hide_an_unfilled_tile() {
    let signs = "%flags = arith.cmpf ogt, %t, %t : !T\n%terms = arith.uitofp %flags : tensor<8xi1> to !T";
    let result = run(&Client::new("Ascend910B2"), &kernel(&format!("{signs}\n{SUM}")), 3, 2);
    assert_fails(result, Status::AI_CORE_EXCEPTION, "never filled");
}

#[test]
fn a_region_with_two_results_finds_the_position_of_a_maximum() {
    let body = "%places = arith.constant dense<[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]> : !T
        %low = arith.constant dense<0xFF800000> : tensor<f32>
        %best:2 = linalg.reduce ins(%terms, %places : !T, !T) outs(%low, %low : tensor<f32>, tensor<f32>) dimensions = [0]
          (%a: f32, %i: f32, %b: f32, %j: f32) {
            %wins = arith.cmpf ogt, %a, %b : f32
            %value = arith.select %wins, %a, %b : f32
            %place = arith.select %wins, %i, %j : f32
            linalg.yield %value, %place : f32, f32
          }
        %found = tensor.extract %best#1[] : tensor<f32>
        %r = linalg.fill ins(%found : f32) outs(%empty : !T) -> !T";
    assert_eq!(run(&Client::new("Ascend910B2"), &kernel(&format!("{MASKED}\n{body}")), 6, 1).unwrap(), [5.0; 6]);
}

#[test]
fn narrow_types_round_and_wrap() {
    let body = "%k = arith.constant dense<43.01> : !T
        %scaled = arith.mulf %t, %k : !T
        %narrow = arith.truncf %scaled : !T to tensor<8xbf16>
        %whole = arith.fptosi %narrow : tensor<8xbf16> to tensor<8xi32>
        %byte = arith.trunci %whole : tensor<8xi32> to tensor<8xi8>
        %r = arith.uitofp %byte : tensor<8xi8> to !T";
    let expected = VALUES.map(|value| f32::from(half::bf16::from_f32(value * 43.01).to_f32() as i32 as u8));
    assert_eq!(run(&Client::new("Ascend910B2"), &kernel(body), 6, 1).unwrap(), expected);
}

#[test]
fn unsigned_ops_read_the_top_bit_of_64_as_a_value() {
    // By MLIR's definitions, for 2^64 - 1 and 2.
    let cases = [
        ("arith.cmpi ult, %all, %two : i64", "i1", 0.0),
        ("arith.cmpi uge, %all, %two : i64", "i1", 1.0),
        ("arith.minui %all, %two : i64", "i64", 2.0),
        ("arith.maxui %all, %two : i64", "i64", 2f32.powi(64)),
        ("arith.remui %all, %two : i64", "i64", 1.0),
        ("arith.divui %all, %two : i64", "i64", 2f32.powi(63)),
        ("arith.ceildivui %all, %two : i64", "i64", 2f32.powi(63)),
        ("arith.shrui %all, %two : i64", "i64", 2f32.powi(62)),
    ];
    for (op, ty, expected) in cases {
        let body = format!(
            "%all = arith.constant -1 : i64
            %two = arith.constant 2 : i64
            %whole = {op}
            %float = arith.uitofp %whole : {ty} to f32
            %r = linalg.fill ins(%float : f32) outs(%empty : !T) -> !T"
        );
        assert_eq!(run(&Client::new("Ascend910B2"), &kernel(&body), 6, 1).unwrap(), [expected; 6], "{op}");
    }
}

#[test]
fn leaving_a_tensor_or_a_tile_is_an_error() {
    let client = Client::new("Ascend910B2");
    assert_fails(
        run(&client, &kernel(NEGATE), 4, 2),
        Status::INVALID_PARAM,
        "parameter 2: 32 bytes at offset 0 overrun",
    );
    assert_fails(run(&client, &kernel(NEGATE), 9, 1), Status::AI_CORE_EXCEPTION, "line 13: [9] elements at [0] leave");
}

#[test]
fn no_block_may_touch_what_another_writes() {
    let client = Client::new("Ascend910B2");
    let one_place = kernel(NEGATE).replace("%y to offset: [%at]", "%y to offset: [%id]");
    assert_fails(run(&client, &one_place, 2, 2), Status::AI_CORE_EXCEPTION, "both write byte 4 of parameter 3");

    let (loaded, x) = (Loaded::new(&kernel(NEGATE)).unwrap(), upload(&VALUES));
    loaded.launch(&client, [x, x], 2, 3).and(client.wait()).unwrap();
    let shifted = loaded.launch(&client, [x, x.wrapping_byte_add(8)], 2, 2).and(client.wait());
    assert_fails(shifted, Status::AI_CORE_EXCEPTION, "read and write");
}

#[test]
fn the_arguments_must_fit_the_parameters() {
    let (client, loaded) = (Client::new("Ascend910B2"), Loaded::new(&kernel(NEGATE)).unwrap());
    assert_fails(loaded.launch_with(&client, &[0; 52], 1), Status::RUNTIME_PARAM_INVALID, "the parameters take 60");
    assert_fails(loaded.launch_with(&client, &[0; 60], 1), Status::RUNTIME_PARAM_INVALID, "sync address");
    let x = upload(&VALUES);
    assert_fails(loaded.launch(&client, [x, null_mut()], 2, 1), Status::RUNTIME_PARAM_INVALID, "a tensor is null");
    assert_fails(loaded.launch(&client, [x, x], 0, 70_000), Status::RUNTIME_PARAM_INVALID, "cannot run a grid");
}

#[test]
fn a_kernel_is_replayed_as_long_as_its_binary_is_loaded() {
    let (client, loaded) = (Client::new("Ascend910B2"), Loaded::new(&kernel(NEGATE)).unwrap());
    let (x, y) = (upload(&VALUES), upload(&VALUES));
    let graph = capture(client.stream, || loaded.launch(&client, [x, y], 6, 1).unwrap()).unwrap();
    write(x, &[7.0_f32; 6]).and(replay(graph, client.stream)).and(client.wait()).unwrap();
    assert_eq!(read::<f32>(y, 6), [-7.0; 6]);
    drop(loaded);
    assert_fails(replay(graph, client.stream).and(client.wait()), Status::AI_CORE_EXCEPTION, "unloaded");
}

#[test]
fn what_is_missing_is_said_to_be_the_emulators() {
    let client = Client::new("Ascend910B2");
    assert_fails(run(&client, "\x7fELF", 1, 1), Status::API_NOT_SUPPORTED, "emulator lacks device binaries");
    let unknown = run(&client, &kernel("%r = math.cbrt %t : !T"), 1, 1);
    assert_fails(unknown, Status::RUNTIME_PARAM_INVALID, "line 16: Jumar's emulator lacks the op math.cbrt");
}

#[test]
fn no_damage_to_a_text_makes_a_panic_or_a_leak() {
    let (client, text) = (Client::new("Ascend910B2"), kernel(&format!("{MASKED}\n{SUM}")));
    let (words, before): (Vec<_>, _) =
        (text.split_inclusive([' ', '[', '<', '(']).collect(), client.emulator.counters());
    for at in (0..words.len()).filter(|&at| !words[at].trim().is_empty()) {
        for other in ["", "%n ", "%t, ", "%buffer ", "%x ", "%zero ", "-1] ", "7, 9] ", "tensor<?x0xi1> ", "é "] {
            let damaged = [&words[..at], &[other], &words[at + 1..]].concat().concat();
            let message = run(&client, &damaged, 3, 2).err().map(|(_, message)| message).unwrap_or_default();
            assert!(!message.contains("a bug in the emulator"), "{message}\n{damaged}");
        }
    }
    assert_eq!(client.emulator.counters().live_handles, before.live_handles);
}
