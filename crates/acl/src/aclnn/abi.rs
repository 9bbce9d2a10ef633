//! Calls a C function whose parameters are known only at run time.
//!
//! On Linux, x86-64 and AArch64 both give the first eight floats a register each, and every integer and pointer a
//! register or the next eight bytes of the stack, each kind in its own order. The caller frees the stack. So one
//! signature with more of both kinds than any operator has can call them all.

use std::ffi::c_void;

use crate::Status;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("aclnn's calls are laid out for x86-64 and AArch64, the hosts that CANN has");

const MOST_WORDS: usize = 48;
const MOST_FLOATS: usize = 8;

/// The arguments of one call.
pub(super) struct Frame {
    words: [u64; MOST_WORDS],
    floats: [f64; MOST_FLOATS],
    word_count: usize,
    float_count: usize,
}

impl Frame {
    pub fn new() -> Self {
        Self { words: [0; MOST_WORDS], floats: [0.0; MOST_FLOATS], word_count: 0, float_count: 0 }
    }

    /// Whether a call may have so many integers and pointers, and so many floats.
    pub fn holds(words: usize, floats: usize) -> bool {
        words <= MOST_WORDS && floats <= MOST_FLOATS
    }

    /// An integer of any width, or a truth value.
    pub fn integer(&mut self, value: i64) {
        self.words[self.word_count] = value as u64;
        self.word_count += 1;
    }

    pub fn pointer<T>(&mut self, pointer: *const T) {
        self.integer(pointer.expose_provenance() as i64);
    }

    pub fn double(&mut self, value: f64) {
        self.floats[self.float_count] = value;
        self.float_count += 1;
    }

    /// A `float` lies in the low half of its register.
    pub fn float(&mut self, value: f32) {
        self.double(f64::from_bits(value.to_bits().into()));
    }

    /// # Safety
    /// `function` must be a C function that returns a status, and the arguments must be valid for its parameters.
    pub unsafe fn call(&self, function: *const c_void) -> Status {
        macro_rules! spread {
            (floats $($float:literal)*; words $($word:literal)*) => {{
                type Widest = unsafe extern "C" fn($(spread!(@type f64, $float),)* $(spread!(@type u64, $word),)*) -> Status;
                // SAFETY: the caller's promise, and the calling conventions that this module describes.
                unsafe { std::mem::transmute::<*const c_void, Widest>(function)($(self.floats[$float],)* $(self.words[$word],)*) }
            }};
            (@type $ty:ty, $position:literal) => { $ty };
        }
        spread!(
            floats 0 1 2 3 4 5 6 7;
            words 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
                24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has narrow integers in registers and on the stack, with both kinds of float among them.
    extern "C" fn mixed(
        a: i8,
        x: f32,
        b: bool,
        c: i64,
        y: f64,
        d: i32,
        e: u64,
        f: i64,
        g: i64,
        h: i64,
        i: i8,
        z: f32,
        j: bool,
        k: i32,
        out: &mut Vec<f64>,
    ) -> Status {
        out.extend(
            [a.into(), b.into(), c, d.into(), e as i64, f, g, h, i.into(), j.into(), k.into()].map(|n| n as f64),
        );
        out.extend([x.into(), y, z.into()]);
        Status(7)
    }

    #[test]
    fn each_argument_reaches_its_parameter() {
        let (mut frame, mut seen) = (Frame::new(), Vec::<f64>::new());
        let integers = [-1, 1, 1 << 40, -4, 5, 6, 7, 8, -9, 0, -11];
        integers.into_iter().for_each(|integer| frame.integer(integer));
        frame.float(0.5);
        frame.double(1e300);
        frame.float(-2.25);
        frame.pointer(&raw mut seen);
        // SAFETY: the arguments are those of `mixed`.
        assert_eq!(unsafe { frame.call(mixed as *const c_void) }, Status(7));
        assert_eq!(seen[..11], integers.map(|integer| integer as f64));
        assert_eq!(seen[11..], [0.5, 1e300, -2.25]);
    }
}
