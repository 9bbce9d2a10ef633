//! The steps of a batch normalisation whose statistics are gathered from several devices.

use super::batch_norm::{blend, inverse_deviation};
use super::compute::{floats, map, scaled, sum, sum_to, total};
use super::shape::{axes, dims, expect};
use super::{Call, Kernel, Outputs};

pub(super) const KERNELS: &[Kernel] = &[
    Kernel::new("SyncBatchNormGatherStats", gather_sums),
    Kernel::new("SyncBatchNormGatherStatsWithCounts", gather_deviations),
    Kernel::new("ReduceMeanWithCount", |c| {
        let terms = map(c.first()?, |[x, count, total]| x * count / total)?;
        Ok(vec![sum(&terms, &axes(c.ints("axes")?, terms.rank())?)])
    }),
    Kernel::new("SyncBNTrainingUpdate", |c| Ok(vec![blend(c.input(1)?, c.input(0)?, c.float("momentum")?)?])),
    Kernel::new("SyncBatchNormBackwardReduce", |c| {
        let centred = map(c.first()?, |[sum_dy, sum_dy_x, mean]| sum_dy_x - mean * sum_dy)?;
        Ok(vec![centred.clone(), map([&centred, c.input(3)?], |[centred, inverse]| centred * inverse)?])
    }),
    Kernel::new("SyncBatchNormBackwardElemt", |c| {
        floats(c, |[dy, x, mean, inverse, weight, mean_dy, mean_dy_centred]| {
            (dy - mean_dy - (x - mean) * inverse * inverse * mean_dy_centred) * inverse * weight
        })
    }),
];

/// From each device's sums and sums of squares.
fn gather_sums(call: &Call) -> Outputs {
    let [sums, squares, counts, old_mean, old_variance] = call.first()?;
    let ([_, channels], n, momentum) = (dims("total_sum", sums)?, total(&counts.floats()), call.float("momentum")?);
    expect("total_square_sum", squares, sums.shape())?;
    let mean = scaled(&sum_to(sums, &[channels]), n.recip())?;
    let variance = map([&sum_to(squares, &[channels]), &mean], |[squares, mean]| squares / n - mean * mean)?;
    let running =
        [blend(old_mean, &mean, momentum)?, blend(old_variance, &scaled(&variance, n / (n - 1.0))?, momentum)?];
    Ok([[mean, inverse_deviation(&variance, call.float("eps")?)?], running].concat())
}

/// From each device's mean and inverse deviation.
fn gather_deviations(call: &Call) -> Outputs {
    let (epsilon, n) = (call.float("epsilon")?, call.input(4)?);
    let terms = map(call.first()?, |[mean, inverse, count, joint_mean]| {
        (inverse.powi(-2) - epsilon + (mean - joint_mean).powi(2)) * count
    })?;
    dims::<2>("mean_all", &terms)?;
    let squares = sum(&terms, &[0]);
    let variance = |correction: f32| map([&squares, n], |[squares, n]| squares / (n - correction));
    let running = blend(call.input(5)?, &variance(1.0)?, call.float("momentum")?)?;
    Ok(vec![inverse_deviation(&variance(0.0)?, epsilon)?, running])
}
