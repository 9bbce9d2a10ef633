//! Copies between device memory and tiles.

use jumar_ir::{DType, shape};

use super::Writer;
use super::text::{STORE, element, in_type, joined, shaped, window};
use crate::nest::{Access, Buffer, Loops, members};

/// The part of a tensor that the tile at hand covers.
struct Patch {
    memory: String,
    ty: String,
    /// The sizes of the tile as memory has it, and how much of each is filled.
    sizes: Vec<i64>,
    filled: Vec<String>,
    is_transposed: bool,
}

impl Patch {
    fn is_ragged(&self) -> bool {
        in_type(&self.filled).contains(&"?")
    }
}

impl Writer<'_> {
    /// A mask of bits is given as its bytes.
    pub(super) fn load_tile(&mut self, access: &Access, depth: usize) -> String {
        if access.buffer == Buffer::Position {
            return self.positions(access.loops(), depth);
        }
        let (patch, element) = (self.patch(access, depth, None), element(access.dtype));
        let whole = shaped("memref", &patch.sizes, element);
        let buffer = self.text.op(depth, "buffer", format_args!("memref.alloc() : {whole}"));
        let (mut target, mut ty) = (buffer.clone(), whole.clone());
        if patch.is_ragged() {
            let layout = format!("{element}, strided<[{}]>", joined(shape::strides(&patch.sizes)));
            ty = shaped("memref", &in_type(&patch.filled), &layout);
            target = self.text.op(
                depth,
                "",
                format_args!("memref.subview {buffer}{} : {whole} to {ty}", window(&patch.filled)),
            );
        }
        self.text.line(depth, format_args!("memref.copy {}, {target} : {} to {ty}", patch.memory, patch.ty));
        let tile =
            self.text.op(depth, "", format_args!("bufferization.to_tensor {buffer} restrict writable : {whole}"));
        if !patch.is_transposed {
            return tile;
        }
        let ty = self.tile_type(access.loops(), element);
        self.text.transposed(depth, &tile, [&shaped("tensor", &patch.sizes, element), &ty])
    }

    /// Stores a tile that spans `loops`, `start` elements further on.
    pub(super) fn store_tile(&mut self, access: &Access, tile: String, loops: Loops, start: Option<String>) {
        let (depth, element) = (self.text.depth(), element(access.dtype));
        let mut tile = self.spread(depth, tile, [loops, access.loops()], element);
        let (patch, mut ty) = (self.patch(access, depth, start), self.tile_type(access.loops(), element));
        if patch.is_transposed {
            let turned = shaped("tensor", &patch.sizes, element);
            (tile, ty) = (self.text.transposed(depth, &tile, [&ty, &turned]), turned);
        }
        if patch.is_ragged() {
            let part = shaped("tensor", &in_type(&patch.filled), element);
            let op = format!("tensor.extract_slice {tile}{} : {ty} to {part}", window(&patch.filled));
            (tile, ty) = (self.text.op(depth, "", op), part);
        }
        let Patch { memory, ty: target, .. } = patch;
        self.text.line(depth, format_args!("{STORE} {tile} in writable {memory} : ({ty}, {target}) -> ()"));
    }

    /// A float32 tile that is zero where the bit of a mask's `bytes` is clear. Each byte fills 32 bytes, to stay aligned.
    pub(super) fn unpacked(&mut self, depth: usize, bytes: &str, loops: Loops) -> String {
        let mut sizes = self.sizes(&self.axes(loops));
        let last = sizes.len() - 1;
        sizes[last] /= 8;
        let [narrow, half, wide] = ["i8", "f16", "i32"].map(|element| shaped("tensor", &sizes, element));
        let halves = self.convert(depth, "sitofp", bytes, [&narrow, &half]);
        let words = self.convert(depth, "fptosi", &halves, [&half, &wide]);

        let mut bits = self.text.empty("tensor<8xi32>");
        for bit in 0..8 {
            let (value, at) =
                (self.text.pure(0, "bit", format!("arith.constant {} : i32", 1 << bit)), self.text.index(bit));
            bits = self.text.pure(0, "bits", format!("tensor.insert {value} into {bits}[{at}] : tensor<8xi32>"));
        }
        let each = shaped("tensor", &[&sizes[..], &[8]].concat(), "i32");
        let empty = self.text.empty(&each);
        let mut spread = |tile: &str, ty: &str, added: String| {
            self.text.op(
                depth,
                "",
                format_args!("linalg.broadcast ins({tile} : {ty}) outs({empty} : {each}) dimensions = [{added}]"),
            )
        };
        let (words, bits) =
            (spread(&words, &wide, (last + 1).to_string()), spread(&bits, "tensor<8xi32>", joined(0..=last)));
        let set = self.text.op(depth, "", format_args!("arith.andi {words}, {bits} : {each}"));
        let (groups, flat) = (if last == 0 { "[0, 1]" } else { "[0], [1, 2]" }, self.tile_type(loops, "i32"));
        let set = self.text.op(depth, "", format_args!("tensor.collapse_shape {set} [{groups}] : {each} into {flat}"));
        // Without a buffer between, the compiler carries the third axis into sums for which it has no function.
        let whole = shaped("memref", &self.sizes(&self.axes(loops)), "i32");
        let buffer = self.text.op(depth, "buffer", format_args!("memref.alloc() : {whole}"));
        self.text.line(depth, format_args!("{STORE} {set} in writable {buffer} : ({flat}, {whole}) -> ()"));
        let set = self.text.op(depth, "", format_args!("bufferization.to_tensor {buffer} restrict writable : {whole}"));
        let floats = self.tile_type(loops, "f32");
        self.convert(depth, "sitofp", &set, [&flat, &floats])
    }

    /// The index of each column.
    fn positions(&mut self, loops: Loops, depth: usize) -> String {
        let (ty, columns) = (self.tile_type(loops, "i32"), self.schedule.tiling.columns);
        let empty = self.text.empty(&ty);
        let head = r#"linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]}"#;
        let body =
            "^bb0(%unset: i32):\n    %at = linalg.index 0 : index\n    %word = arith.index_cast %at : index to i32";
        let op = format!("{head} outs({empty} : {ty}) {{\n  {body}\n    linalg.yield %word : i32\n  }} -> {ty}");
        let within = self.text.pure(0, "columns", op);
        if self.schedule.tiling.cuts[columns].is_whole {
            return within;
        }
        let first = self.convert(depth, "index_cast", &self.place(columns), ["index", "i32"]);
        let firsts =
            self.text.op(depth, "", format_args!("linalg.fill ins({first} : i32) outs({empty} : {ty}) -> {ty}"));
        self.text.op(depth, "", format_args!("arith.addi {within}, {firsts} : {ty}"))
    }

    fn patch(&mut self, access: &Access, depth: usize, start: Option<String>) -> Patch {
        let tiling = &self.schedule.tiling;
        let (mut axes, is_transposed) = (self.axes(access.loops()), access.strides[tiling.columns] > 1);
        if is_transposed {
            axes.reverse();
        }
        let mut sizes = self.sizes(&axes);
        let mut filled = Vec::from_iter(sizes.iter().map(i64::to_string));
        let mut strides = vec!["1".to_owned(); sizes.len()];
        for (position, &at) in axes.iter().enumerate() {
            if tiling.cuts[at].is_ragged() {
                filled[position] = self.extent(at);
            }
            strides[position] = self.stride(access, at).map_or_else(|name| name, |known| known.to_string());
        }
        let mut offset = self.offset(access, depth, start);
        if access.dtype == DType::U1 {
            let last = sizes.len() - 1;
            sizes[last] /= 8;
            for number in [&mut offset, &mut filled[last]].into_iter().chain(&mut strides[..last]) {
                *number = self.in_bytes(depth, number);
            }
        }
        let (element, all) = (element(access.dtype), shaped("memref", &["?"], element(access.dtype)));
        let layout = format!("{element}, strided<[{}], offset: ?>", joined(in_type(&strides)));
        let (buffer, ty) = (self.text.buffer(access.buffer, all.clone()), shaped("memref", &in_type(&filled), &layout));
        let place = format!("offset: [{offset}], sizes: [{}], strides: [{}]", joined(&filled), joined(&strides));
        let memory =
            self.text.op(depth, "", format_args!("memref.reinterpret_cast {buffer} to {place} : {all} to {ty}"));
        Patch { memory, ty, sizes, filled, is_transposed }
    }

    /// The bytes that hold a number of bits.
    fn in_bytes(&mut self, depth: usize, bits: &str) -> String {
        if let Ok(known) = bits.parse::<u64>() {
            return known.div_ceil(8).to_string();
        }
        let (seven, eight) = (self.text.index(7), self.text.index(8));
        let more = self.text.pure(depth, "", format!("arith.addi {bits}, {seven} : index"));
        self.text.pure(depth, "bytes", format!("arith.divsi {more}, {eight} : index"))
    }

    fn offset(&mut self, access: &Access, depth: usize, start: Option<String>) -> String {
        let mut sum = start;
        if access.offset != 0 {
            let position = self.schedule.nest.accesses().position(|other| other == access).unwrap_or(0);
            sum = Some(self.text.size_parameter(&format!("offset{position}"), access.offset));
        }
        for at in members(access.loops() & !self.schedule.tiling.whole()) {
            let stride = self.stride(access, at).map_or_else(|name| name, |known| self.text.index(known));
            let step = self.product(depth, "", self.place(at), stride);
            sum = Some(match sum {
                Some(sum) => self.text.pure(depth, "at", format!("arith.addi {sum}, {step} : index")),
                None => step,
            });
        }
        sum.unwrap_or_else(|| self.text.index(0))
    }

    /// A stride that the text can state, or else the name of one that follows from the sizes or is given.
    fn stride(&mut self, access: &Access, at: usize) -> Result<i64, String> {
        let (stride, cuts) = (access.strides[at], &self.schedule.tiling.cuts);
        let inner = members(access.loops()).find(|&inner| access.strides[inner] * cuts[inner].size == stride);
        match inner {
            _ if stride == 1 => Ok(1),
            Some(inner) => match self.stride(access, inner) {
                Ok(_) if cuts[inner].is_static => Ok(stride),
                below => {
                    let (below, size) =
                        (below.map_or_else(|name| name, |known| self.text.index(known)), self.size(inner));
                    Err(self.product(0, "stride", below, size))
                }
            },
            None => {
                let position = self.schedule.nest.accesses().position(|other| other == access).unwrap_or(0);
                Err(self.text.size_parameter(&format!("stride{position}_{at}"), stride))
            }
        }
    }
}
