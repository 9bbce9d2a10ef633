//! Checkpoints: safetensors files in plain layouts, under the weights' own names.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use jumar_ir::{DType, Literal, TensorType};
use serde::{Deserialize, Serialize};

use super::Trainer;
use super::state::{refuse_rest, take, take_one};
use super::step::LOSS_SCALE;
use super::trainer::only_number;
use super::update::LEARNING_RATE;
use crate::{Error, Result, Tensors, files};

const VERSION: u32 = 1;
/// The key of the [`Seal`] in the file's metadata.
const SEAL: &str = "jumar";
const STEPS: &str = "optimizer.steps";
/// A counter in PyTorch's batch norms that has no bearing on their results.
const UNUSED_SUFFIX: &str = "num_batches_tracked";

/// What tells a checkpoint from a damaged one, since safetensors checks only sizes.
#[derive(Serialize, Deserialize)]
struct Seal {
    version: u32,
    #[serde(default)]
    crc32: BTreeMap<String, u32>,
}

/// Checkpoints.
impl Trainer {
    /// Writes all that is needed to go on: the weights, and under `optimizer.` the rest. If that fails, a file that
    /// was there stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &self.snapshot()?)
    }

    /// Like [`save`](Self::save) for the weights alone: a `state_dict` that PyTorch loads as it is.
    pub fn save_weights(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &self.whole_weights()?)
    }

    /// Goes on from a checkpoint, or starts afresh from a `state_dict`. A file that is damaged or does not fit is
    /// refused with the name of the tensor at fault, and leaves the trainer as it was.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let (tensors, metadata) = files::read_with_metadata(path)?;
        let intact = metadata.get(SEAL).map_or(Ok(()), |seal| check(seal, &tensors));
        intact.and_then(|()| self.restore(tensors)).map_err(|fault| match fault {
            Error::Tensor { .. } | Error::Misuse(_) => Error::file(path, fault),
            of_device => of_device,
        })
    }

    /// What is half changed must not replace a good file.
    fn whole_weights(&self) -> Result<Tensors> {
        let weights = self.weights()?;
        self.require_whole().map(|()| weights)
    }

    pub(super) fn snapshot(&self) -> Result<Tensors> {
        let mut tensors = self.whole_weights()?;
        tensors.append(&mut self.state.read(&self.plan.directory.optimizer)?);
        tensors.insert(STEPS.to_owned(), Literal::scalar(DType::I64, self.steps as i64));
        tensors.insert(LEARNING_RATE.to_owned(), Literal::scalar(DType::F32, self.learning_rate()));
        Ok(tensors)
    }

    /// Checks everything before it changes anything.
    pub(super) fn restore(&mut self, mut given: Tensors) -> Result<()> {
        let (plan, scalar) = (self.plan.clone(), |dtype| TensorType::new(dtype, []));
        let weights = take(&plan.directory.weights, &mut given)?;
        let (mut optimizer, mut steps, mut rate) = (Tensors::new(), 0, self.learning_rate());
        if given.contains_key(STEPS) {
            optimizer = take(&plan.directory.optimizer, &mut given)?;
            let count: i64 = take_one(STEPS, &scalar(DType::I64), &mut given)?.elements().map(|n| n.as_i64()).sum();
            steps =
                count.try_into().map_err(|_| Error::tensor(STEPS, format_args!("is {count}, which is negative")))?;
            rate = only_number(&take_one(LEARNING_RATE, &scalar(DType::F32), &mut given)?);
        }
        given.retain(|name, _| !name.ends_with(UNUSED_SUFFIX));
        refuse_rest(&given)?;
        if let Some(scale) = optimizer.get(LOSS_SCALE).map(only_number).filter(|x| !(x.is_normal() && *x > 0.0)) {
            return Err(Error::tensor(LOSS_SCALE, format_args!("is {scale}, but must be positive and finite")));
        }

        self.synchronize()?;
        self.set_learning_rate(rate)?;
        self.progress.has_gradients.set(false);
        self.progress.is_torn.set(true);
        self.state.start_afresh(&plan.directory, &weights)?;
        self.state.write(&plan.directory.optimizer, &optimizer)?;
        self.progress.is_torn.set(false);
        self.steps = steps;
        Ok(())
    }
}

fn write(path: &Path, tensors: &Tensors) -> Result<()> {
    let crc32 = tensors.iter().map(|(name, tensor)| (name.clone(), crc32fast::hash(tensor.bytes()))).collect();
    let seal = serde_json::to_string(&Seal { version: VERSION, crc32 }).map_err(|cause| Error::file(path, cause))?;
    files::write_with_metadata(path, tensors, Some(HashMap::from([(SEAL.to_owned(), seal)])))
}

fn check(seal: &str, tensors: &Tensors) -> Result<()> {
    let Seal { version, crc32 } =
        serde_json::from_str(seal).map_err(|cause| Error::Misuse(format!("its metadata is damaged: {cause}")))?;
    if version != VERSION {
        return Err(Error::Misuse(format!(
            "is a checkpoint of version {version}, and this Jumar reads version {VERSION}"
        )));
    }
    let damaged = tensors.iter().find(|(name, tensor)| crc32.get(*name) != Some(&crc32fast::hash(tensor.bytes())));
    damaged.map_or(Ok(()), |(name, _)| Err(Error::tensor(name, "is damaged: it does not match its checksum")))
}
