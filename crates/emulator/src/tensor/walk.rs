//! Walks over strided views, a row at a time.

/// The strides of a dense row-major tensor.
pub(crate) fn dense_strides(shape: &[usize]) -> Vec<isize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as isize;
    }
    strides
}

/// The strides that read a dense tensor of `shape` as if it were broadcast to `rank` axes.
pub(crate) fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<isize> {
    let own = dense_strides(shape).into_iter().zip(shape).map(|(stride, &size)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// `N` views of one shape, with neighbouring axes merged so that the innermost row is as long as it can be.
pub(crate) struct Walk<const N: usize> {
    outer: Vec<(usize, [isize; N])>,
    /// The elements in a row.
    pub row: usize,
    /// Each view's stride along a row.
    pub steps: [isize; N],
}

impl<const N: usize> Walk<N> {
    pub fn new(shape: &[usize], strides: [&[isize]; N]) -> Self {
        let mut axes: Vec<(usize, [isize; N])> = Vec::new();
        for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some(last) if last.1 == steps.map(|step| step * size as isize) => *last = (last.0 * size, steps),
                _ => axes.push((size, steps)),
            }
        }
        let (row, steps) = axes.pop().unwrap_or((1, [0; N]));
        Self { outer: axes, row, steps }
    }

    /// Calls `visit` with each view's offset at the start of each row, in row-major order.
    pub fn rows(&self, start: [usize; N], visit: &mut dyn FnMut([usize; N])) {
        if self.row > 0 {
            descend(&self.outer, start, visit);
        }
    }
}

fn descend<const N: usize>(axes: &[(usize, [isize; N])], mut at: [usize; N], visit: &mut dyn FnMut([usize; N])) {
    let Some(((size, steps), inner)) = axes.split_first() else { return visit(at) };
    for _ in 0..*size {
        if inner.is_empty() {
            visit(at)
        } else {
            descend(inner, at, visit)
        }
        for (at, step) in at.iter_mut().zip(steps) {
            *at = at.wrapping_add_signed(*step);
        }
    }
}

/// The elements of a view of `values`, in row-major order.
pub(crate) fn read_view<T: Copy>(values: &[T], shape: &[usize], strides: &[isize], start: usize) -> Vec<T> {
    let mut out = Vec::with_capacity(shape.iter().product());
    let walk = Walk::new(shape, [strides]);
    let (row, [step]) = (walk.row, walk.steps);
    walk.rows([start], &mut |[at]| match step {
        0 => out.extend(std::iter::repeat_n(values[at], row)),
        1 => out.extend_from_slice(&values[at..at + row]),
        _ => out.extend((0..row as isize).map(|i| values[at.wrapping_add_signed(i * step)])),
    });
    out
}

/// Writes the row-major `source` into a view of `values`.
pub(crate) fn write_view<T: Copy>(values: &mut [T], shape: &[usize], strides: &[isize], start: usize, source: &[T]) {
    let walk = Walk::new(shape, [strides, &dense_strides(shape)]);
    let (row, [step, _]) = (walk.row, walk.steps);
    walk.rows([start, 0], &mut |[at, from]| {
        let source = &source[from..from + row];
        if step == 1 {
            values[at..at + row].copy_from_slice(source);
        } else {
            source.iter().zip(0..).for_each(|(value, i)| values[at.wrapping_add_signed(i * step)] = *value);
        }
    });
}

/// [`read_view`] on the bytes of elements of `size` bytes each.
pub(crate) fn gather_bytes(bytes: &[u8], size: usize, shape: &[usize], strides: &[isize]) -> Vec<u8> {
    match size {
        1 => read_view(bytes, shape, strides, 0),
        2 => read_view(bytes.as_chunks::<2>().0, shape, strides, 0).into_flattened(),
        4 => read_view(bytes.as_chunks::<4>().0, shape, strides, 0).into_flattened(),
        _ => read_view(bytes.as_chunks::<8>().0, shape, strides, 0).into_flattened(),
    }
}

/// [`write_view`] on the bytes of elements of `size` bytes each.
pub(crate) fn scatter_bytes(bytes: &mut [u8], size: usize, shape: &[usize], strides: &[isize], source: &[u8]) {
    match size {
        1 => write_view(bytes, shape, strides, 0, source),
        2 => write_view(bytes.as_chunks_mut::<2>().0, shape, strides, 0, source.as_chunks().0),
        4 => write_view(bytes.as_chunks_mut::<4>().0, shape, strides, 0, source.as_chunks().0),
        _ => write_view(bytes.as_chunks_mut::<8>().0, shape, strides, 0, source.as_chunks().0),
    }
}
