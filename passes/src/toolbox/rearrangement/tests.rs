use jumar_ir::DType;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// The elements of `array`, seen in `shape` and permuted by `order`.
fn transposed(array: &[i64], shape: &[i64], order: &[i64]) -> Vec<i64> {
    let mut offsets = vec![0];
    for &axis in order {
        let (size, stride) = (shape[axis as usize], shape::numel(&shape[axis as usize + 1..]));
        offsets = offsets.iter().flat_map(|start| (0..size).map(move |step| start + step * stride)).collect();
    }
    offsets.into_iter().map(|offset| array[offset as usize]).collect()
}

/// The logical index of each stored element, or -1 for padding.
fn stored(ty: &TensorType) -> Vec<i64> {
    let mut padded = ty.shape.clone();
    for (axis, edge) in ty.format.blocked_axes(ty.rank(), ty.dtype) {
        padded[axis] = (padded[axis] + edge - 1) / edge * edge;
    }
    let mut indices = vec![0];
    for (&size, &padded_size) in ty.shape.iter().zip(&padded) {
        let extend =
            |outer: i64| (0..padded_size).map(move |at| if outer >= 0 && at < size { outer * size + at } else { -1 });
        indices = indices.into_iter().flat_map(extend).collect();
    }
    let (shape, order) = blocking(ty);
    transposed(&indices, &shape, &order)
}

/// A shape of 360 elements and a permutation of it.
fn transpose() -> impl Strategy<Value = (Vec<i64>, Vec<i64>)> {
    let shape = vec(0..4usize, 6).prop_map(|axis_of_factor| {
        let mut shape = vec![1; 4];
        axis_of_factor.into_iter().zip([2, 2, 2, 3, 3, 5]).for_each(|(axis, factor)| shape[axis] *= factor);
        shape
    });
    (shape, Just(vec![0, 1, 2, 3]).prop_shuffle())
}

fn tensor_type() -> impl Strategy<Value = TensorType> {
    let size = prop::sample::select(vec![1, 1, 1, 2, 3, 16, 32]);
    let types = (vec(size, 1..6), prop::sample::select(Format::ALL));
    types
        .prop_map(|(shape, format)| TensorType::new(DType::F16, shape).with_format(format))
        .prop_filter("a small tensor that its format can hold", |ty| {
            ty.format.takes_rank(ty.rank()) && ty.bytes() < 1 << 16
        })
}

proptest! {
    #[test]
    fn a_composition_moves_elements_as_its_steps_do(steps in vec(transpose(), 1..4)) {
        let start: Vec<i64> = (0..360).collect();
        let expected = steps.iter().fold(start.clone(), |array, (shape, order)| transposed(&array, shape, order));
        let composed = steps.iter().try_fold(Rearrangement::identity(360), |moves, (shape, order)| moves.then(shape, order));
        prop_assert!(composed.is_some() || steps.len() > 1);
        if let Some((shape, order)) = composed.as_ref().map(Rearrangement::as_transpose) {
            prop_assert_eq!(transposed(&start, &shape, &order), expected);
        }
    }

    #[test]
    fn a_move_is_free_only_if_no_byte_moves(from in tensor_type(), format in prop::sample::select(Format::ALL), turn in 0..5usize, merge: bool) {
        let mut shape = from.shape.to_vec();
        shape.rotate_left(turn % from.rank());
        if merge && shape.len() > 1 {
            let first = shape.remove(0);
            shape[0] *= first;
        }
        for format in [format, from.format].into_iter().filter(|format| format.takes_rank(shape.len())) {
            let to = from.with_shape(&shape).with_format(format);
            prop_assert!(!same_bytes(&from, &to) || stored(&from) == stored(&to), "{from} to {to}");
        }
    }
}

#[test]
fn the_reshapes_that_matter_are_free() {
    let ty = |shape: &[i64], format| TensorType::new(DType::F16, shape).with_format(format);
    assert!(same_bytes(&ty(&[4, 32, 5, 5], Format::Nc1hwc0), &ty(&[1, 128, 5, 5], Format::Nc1hwc0)));
    assert!(same_bytes(&ty(&[2, 3, 197, 64], Format::FractalNz), &ty(&[6, 197, 64], Format::FractalNz)));
    assert!(same_bytes(&ty(&[1, 20, 1, 1], Format::Nc1hwc0), &ty(&[20], Format::Nc1hwc0)));
    assert!(same_bytes(&ty(&[32], Format::Plain), &ty(&[32], Format::Nc1hwc0)));
    assert!(!same_bytes(&ty(&[4, 20, 5, 5], Format::Nc1hwc0), &ty(&[1, 80, 5, 5], Format::Nc1hwc0)));
}

/// The vectors are not part of the project. `.ci/run` names their file.
#[test]
#[ignore = "needs a file of index maps from the vendor's code, named by JUMAR_LAYOUT_VECTORS"]
fn layouts_equal_the_vendors_vectors() {
    let text = std::fs::read_to_string(std::env::var("JUMAR_LAYOUT_VECTORS").unwrap()).unwrap();
    let mut formats_checked = std::collections::BTreeSet::new();
    for vector in serde_json::from_str::<Vec<serde_json::Value>>(&text).unwrap() {
        let ints = |key: &str| serde_json::from_value::<Vec<i64>>(vector[key].clone()).unwrap();
        let dtype = [DType::F16, DType::U8].into_iter().find(|&dtype| vector["c0"] == Format::lanes(dtype));
        let format = vector["format"].as_str().and_then(Format::from_name);
        let is_plain_origin = vector["origin_format"].as_str().and_then(Format::from_name).is_some();
        // The compiler never chooses grouped filters, 8 lanes or channels-last origins.
        if let (Some(dtype), Some(format), true) = (dtype, format, is_plain_origin && vector["groups"] == 1) {
            let ty = TensorType::new(dtype, ints("logical_shape")).with_format(format);
            if format.takes_rank(ty.rank()) {
                assert_eq!((ty.storage_shape().to_vec(), stored(&ty)), (ints("physical_shape"), ints("map")), "{ty}");
                formats_checked.insert(format);
            }
        }
    }
    assert_eq!(Vec::from_iter(formats_checked), Format::ALL[1..]);
}
