//! The ops that the generator adds, with arguments that suit the tensor at hand.

use jumar::{DType, TensorType};

use super::generator::{Generator, Tensor, WIDTHS};

impl Generator {
    pub(super) fn any_op(&mut self) {
        let kinds = [
            Self::activation,
            Self::activation,
            Self::arithmetic,
            Self::arithmetic,
            Self::permutation,
            Self::permutation,
            Self::between_transposes,
            Self::between_transposes,
            Self::reshape,
            Self::pieces,
            Self::reduction,
            Self::linear,
            Self::product,
            Self::convolution,
            Self::convolution,
            Self::norm,
            Self::window,
            Self::recipe,
            Self::recipe,
            Self::recipe,
            Self::recipe,
            Self::recipe,
            Self::recipe,
            Self::recipe,
        ];
        for _ in 0..10 {
            let x = if self.random.u8(..12) == 0 { self.fresh_tensor() } else { self.operand() };
            if self.pick(&kinds)(self, x).is_some() {
                return;
            }
        }
    }

    fn activation(&mut self, x: Tensor) -> Option<()> {
        let other_dtype = if x.ty.dtype == DType::F32 { self.dtype } else { DType::F32 }.short_name();
        let (axis, factor) = (self.axis(&x).unwrap_or(0), self.pick(&[1.0, -1.0, 0.5, 0.0]));
        let (forward, backward) = self.pick(&[
            ("relu(X)", "threshold_backward(%dy, Y, 0)"),
            ("relu(X)", "threshold_backward(%dy, Y, 0)"),
            ("sigmoid(X)", "sigmoid_backward(%dy, Y)"),
            ("tanh(X)", "tanh_backward(%dy, Y)"),
            ("gelu(X)", "gelu_backward(%dy, X)"),
            ("silu(X)", "silu_backward(%dy, X)"),
            ("hardtanh(X, 0, 6)", "hardtanh_backward(%dy, X, 0, 6)"),
            ("clamp(X, 0.25, 0.75)", "mul(%dy, Y)"),
            ("cos(X)", "mul(%dy, X)"),
            ("neg(X)", "neg(%dy)"),
            ("add(X, F)", "clone(%dy)"),
            ("mul(X, F)", "mul(%dy, F)"),
            ("_to_copy(X, D)", "mul(%dy, X)"),
            ("_to_copy(X, D)", "add(%dy, X)"),
            ("_softmax(X, A)", "_softmax_backward_data(%dy, Y, A)"),
            ("_softmax(X, -1)", "_softmax_backward_data(%dy, Y, -1)"),
            ("_log_softmax(X, -1)", "_log_softmax_backward_data(%dy, Y, -1)"),
            ("ones_like(X)", "mul(%dy, Y)"),
        ]);
        let fill = |call: &str| {
            let call = call.replace('X', &x.to_string()).replace('A', &axis.to_string());
            format!("aten.{}", call.replace('F', &format!("{factor:?}")).replace('D', other_dtype))
        };
        let y = self.one(&fill(forward))?;
        self.record(&y, 1, fill(backward).replace('Y', &y.to_string()));
        Some(())
    }

    fn arithmetic(&mut self, x: Tensor) -> Option<()> {
        let mut shape = x.ty.shape.to_vec();
        if self.random.u8(..3) == 0 {
            shape.iter_mut().for_each(|size| *size = if self.random.bool() { 1 } else { *size });
            shape.drain(..self.random.usize(..=shape.len()));
        }
        let other = self.tensor_like(&x.ty.with_shape(&shape));
        let call = match self.pick(&["add", "add", "add", "sub", "mul", "mul", "maximum", "div", "where"]) {
            "div" => format!("aten.div({x}, {})", self.input("input", x.ty.with_shape(shape), Some((0.5, 2.0)))),
            "where" => {
                let condition = self.input("input", TensorType::new(DType::Bool, shape), Some((0.0, 2.0)));
                format!("aten.where({condition}, {x}, {other})")
            }
            op if self.random.bool() => format!("aten.{op}({other}, {x})"),
            op => format!("aten.{op}({x}, {other})"),
        };
        self.one(&call).map(drop)
    }

    fn permutation(&mut self, x: Tensor) -> Option<()> {
        let mut order: Vec<_> = (0..x.ty.rank() as i64).collect();
        let start = self.axis(&x)?;
        self.random.shuffle(&mut order[start.saturating_sub(1)..]);
        let y = self.one(&format!("aten.permute({x}, {order:?})"))?;
        self.record(&y, 1, format!("aten.permute(%dy, {:?})", jumar::ir::shape::inverse(&order)));
        Some(())
    }

    /// An op between a permutation and its inverse, which invites the passes to run it in the other frame.
    fn between_transposes(&mut self, x: Tensor) -> Option<()> {
        let mut order: Vec<_> = (0..x.ty.rank() as i64).collect();
        self.random.shuffle(&mut order);
        let turned = self.one(&format!("aten.permute({x}, {order:?})"))?;
        self.pick(&[Self::activation, Self::arithmetic, Self::pieces, Self::reduction, Self::recipe])(self, turned)?;
        let result = self.pool.last()?.clone();
        self.one(&format!("aten.permute({result}, {:?})", jumar::ir::shape::inverse(&order))).map(drop)
    }

    fn reshape(&mut self, x: Tensor) -> Option<()> {
        let (mut shape, axis) = (x.ty.shape.to_vec(), self.axis(&x)?);
        match self.random.u8(..4) {
            0 | 1 if axis > 0 => shape[axis - 1] *= shape.remove(axis),
            _ if shape.len() > 4 => return None,
            _ => {
                let factor = self.pick(&[1, 2, 3, 16]);
                shape[axis] /= factor;
                shape.insert(axis + usize::from(self.random.bool()), factor);
            }
        }
        let y = self.one(&format!("aten.view({x}, {shape:?})"))?;
        self.record(&y, 1, format!("aten.view(%dy, {:?})", x.ty.shape));
        Some(())
    }

    fn pieces(&mut self, x: Tensor) -> Option<()> {
        let (axis, shape) = (self.axis(&x)?, &x.ty.shape);
        let size = shape[axis];
        let cut = if size > 16 && self.random.bool() { 16 } else { self.random.i64(0..size) };
        match self.random.u8(..5) {
            0 => {
                let other = self.tensor_like(&x.ty);
                self.one(&format!("aten.cat([{x}, {other}], {axis})"))?;
            }
            1 => drop(self.emit(2, &format!("aten.split_with_sizes({x}, [{cut}, {}], {axis})", size - cut))?),
            2 => {
                let grown: Vec<_> = shape.iter().map(|&size| if size == 1 { 3 } else { size }).collect();
                self.one(&format!("aten.expand({x}, {grown:?})"))?;
            }
            _ => {
                let (start, end) = if self.random.bool() { (cut, size) } else { (0, cut.max(1)) };
                let y = self.one(&format!("aten.slice({x}, {axis}, {start}, {end})"))?;
                self.record(&y, 1, format!("aten.slice_backward(%dy, {shape:?}, {axis}, {start}, {end}, 1)"));
            }
        }
        Some(())
    }

    fn reduction(&mut self, x: Tensor) -> Option<()> {
        let always = self.axis(&x)?;
        let axes: Vec<_> = (0..x.ty.rank()).filter(|&axis| axis == always || self.random.bool()).collect();
        let (op, keep) = (self.pick(&["sum.dim_IntList", "mean.dim", "amax"]), self.random.bool());
        let y = self.one(&format!("aten.{op}({x}, {axes:?}, {keep})"))?;
        if op.starts_with("sum") {
            self.scale_down(&y, x.ty.numel() / y.ty.numel());
        }
        Some(())
    }

    fn linear(&mut self, x: Tensor) -> Option<()> {
        let (dtype, (&width, batch)) = (x.ty.dtype, x.ty.shape.split_last()?);
        let outputs = self.pick(&WIDTHS);
        let (weight, bias) = (self.weight(dtype, &[outputs, width], width), self.weight(dtype, &[outputs], 3));
        let (rows, transposed) =
            (self.one(&format!("aten.view({x}, [-1, {width}])"))?, self.one(&format!("aten.t({weight})"))?);
        let biased = self.random.bool();
        let y = self.one(&if biased {
            format!("aten.addmm({bias}, {rows}, {transposed})")
        } else {
            format!("aten.mm({rows}, {transposed})")
        })?;
        self.record(&y, 1, format!("aten.mm(%dy, {weight})"));
        self.record(&y, 2, format!("aten.matmul_backward(%dy, {rows}, {transposed}, [false, true])"));
        self.record(&y, 1, "aten.sum.dim_IntList(%dy, [0], true)".to_owned());
        self.one(&format!("aten.view({y}, {:?})", [batch, &[outputs]].concat())).map(drop)
    }

    fn product(&mut self, x: Tensor) -> Option<()> {
        let other = self.tensor_like(&x.ty);
        let flipped = self.one(&format!("aten.transpose({other}, -1, -2)"))?;
        let (left, right) = if self.random.bool() { (x, flipped) } else { (flipped, x) };
        let y = self.one(&format!("aten.matmul({left}, {right})"))?;
        self.scale_down(&y, *left.ty.shape.last()?);
        Some(())
    }

    fn convolution(&mut self, x: Tensor) -> Option<()> {
        let spatial = x.ty.rank().checked_sub(2).filter(|axes| (2..=3).contains(axes))?;
        let (channels, edge, transposed) = (x.ty.shape[1], self.pick(&[1, 1, 3, 2]), self.random.u8(..5) == 0);
        let groups = self.pick(&[1, 1, 1, channels, 2 - channels % 2]);
        let outputs = if groups == 1 { self.pick(&WIDTHS) } else { channels };
        let sides = if transposed { [channels, outputs / groups] } else { [outputs, channels / groups] };
        let fan_in = channels / groups * i64::pow(edge, spatial as u32);
        let weight = self.weight(x.ty.dtype, &[&sides[..], &vec![edge; spatial]].concat(), fan_in);
        let bias = self.random.bool().then(|| self.weight(x.ty.dtype, &[outputs], 3).to_string());
        let [stride, padding, dilation, extra] =
            [self.random.i64(1..3), edge / 2, 1, 0].map(|each| vec![each; spatial]);
        let settings = format!("{stride:?}, {padding:?}, {dilation:?}, {transposed}, {extra:?}, {groups}");
        let mask = [true, self.random.bool(), bias.is_some()];
        let y = self.one(&format!("aten.convolution({x}, {weight}, {}, {settings})", bias.unwrap_or("none".into())))?;
        self.record(&y, 3, format!("aten.convolution_backward(%dy, {x}, {weight}, [{outputs}], {settings}, {mask:?})"));
        Some(())
    }

    fn norm(&mut self, x: Tensor) -> Option<()> {
        // A wide epsilon, because a constant operand would otherwise have its rounding magnified.
        const EPSILON: f64 = 0.1;
        const ALL: &str = "[true, true, true]";
        let is_batch = self.random.bool();
        let width = *if is_batch { x.ty.shape.get(1) } else { x.ty.shape.last() }?;
        let vector = TensorType::new(if is_batch { DType::F32 } else { x.ty.dtype }, [width]);
        let [weight, bias] = [(); 2].map(|()| self.input("parameter", vector.clone(), Some((0.5, 1.0))));
        if !is_batch {
            let [y, mean, rstd] =
                &self.emit(3, &format!("aten.native_layer_norm({x}, [{width}], {weight}, {bias}, {EPSILON})"))?[..]
            else {
                return None;
            };
            self.record(
                y,
                3,
                format!(
                    "aten.native_layer_norm_backward(%dy, {x}, [{width}], {mean}, {rstd}, {weight}, {bias}, {ALL})"
                ),
            );
            return Some(());
        }
        let [old_mean, old_var] = [(); 2].map(|()| self.input("input", vector.clone(), Some((0.5, 1.0))));
        let call = format!(
            "aten._native_batch_norm_legit_functional({x}, {weight}, {bias}, {old_mean}, {old_var}, true, 0.1, {EPSILON})"
        );
        let [y, mean, invstd, new_mean, new_var] = &self.emit(5, &call)?[..] else { return None };
        self.body += &format!("output {new_mean} updates {old_mean}\noutput {new_var} updates {old_var}\n");
        self.record(y, 3, format!("aten.native_batch_norm_backward(%dy, {x}, {weight}, {new_mean}, {new_var}, {mean}, {invstd}, true, {EPSILON}, {ALL})"));
        Some(())
    }

    fn window(&mut self, x: Tensor) -> Option<()> {
        let (y, backward) = match self.random.u8(..4) {
            0 => {
                let [y, indices] = &self.emit(2, &format!("aten.max_pool2d_with_indices({x}, [2, 2], [2, 2])"))?[..]
                else {
                    return None;
                };
                (
                    y.clone(),
                    format!(
                        "aten.max_pool2d_with_indices_backward(%dy, {x}, [2, 2], [2, 2], [0, 0], [1, 1], false, {indices})"
                    ),
                )
            }
            1 => (
                self.one(&format!("aten.avg_pool2d({x}, [2, 2], [1, 1])"))?,
                format!("aten.avg_pool2d_backward(%dy, {x}, [2, 2], [1, 1], [0, 0], false, true, none)"),
            ),
            2 => (
                self.one(&format!("aten.constant_pad_nd({x}, [1, 2], 0.5)"))?,
                "aten.constant_pad_nd(%dy, [-1, -2])".into(),
            ),
            _ => (
                self.one(&format!("aten.upsample_nearest2d({x}, [4, 6])"))?,
                format!("aten.upsample_nearest2d_backward(%dy, [4, 6], {:?})", x.ty.shape),
            ),
        };
        self.record(&y, 1, backward);
        Some(())
    }
}
