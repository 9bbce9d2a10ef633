//! What a trainer keeps on the device, and the plain, named tensors that the host sees of it.

use std::collections::{BTreeMap, HashMap};

use jumar_acl::{Address, Memory};
use jumar_ir::{DType, Literal, TensorType};

use super::layout::Layout;
use super::step::{GRADIENTS, LOSS_SCALE, SEED, WEIGHTS};
use super::update::{BETA_POWERS, GOOD_STEPS};
use super::{Optimizer, Recipe};
use crate::executor::{block, unblock};
use crate::{Device, Error, Result, Tensors};

/// A tensor inside the memory of one of the program's inputs.
#[derive(Debug, Clone)]
pub(super) struct Slot {
    input: String,
    offset: usize,
    pub ty: TensorType,
}

/// Slots by the names that the host knows them by.
pub(super) type Slots = BTreeMap<String, Slot>;

/// Where everything is. Replicas share it.
#[derive(Debug)]
pub(super) struct Directory {
    pub weights: Slots,
    pub gradients: Slots,
    pub optimizer: Slots,
    /// The first values of the optimiser's slots that are not zeros.
    numbers: Tensors,
    /// The size of each input's memory.
    sizes: BTreeMap<String, u64>,
    /// The byte of the vector of gradients at which each of the program's outputs for a gradient starts.
    gradient_offsets: HashMap<String, usize>,
}

impl Directory {
    pub fn new(layout: &Layout, recipe: &Recipe) -> Self {
        let number = |name: &str, value: f64| (name.to_owned(), Literal::vector(DType::F32, [value]));
        let mut numbers = Tensors::from([(SEED.to_owned(), first_seed(recipe.seed))]);
        if recipe.scales_loss() {
            numbers.extend([number(LOSS_SCALE, recipe.first_loss_scale), number(GOOD_STEPS, 0.0)]);
        }
        if let Optimizer::AdamW { .. } = recipe.optimizer {
            numbers.extend(BETA_POWERS.map(|name| number(name, 1.0)));
        }

        let whole =
            |name: &String, ty: &TensorType| (name.clone(), Slot { input: name.clone(), offset: 0, ty: ty.clone() });
        let mut weights: Slots = layout.buffers.iter().map(|(name, ty)| whole(name, ty)).collect();
        let mut optimizer: Slots = numbers.iter().map(|(name, value)| whole(name, value.ty())).collect();
        let mut sizes: BTreeMap<_, _> =
            weights.iter().chain(&optimizer).map(|(name, slot)| (name.clone(), slot.ty.bytes())).collect();
        sizes.insert(GRADIENTS.to_owned(), layout.gradients().bytes());
        let (mut gradients, mut gradient_offsets) = (Slots::new(), HashMap::new());
        for (group, member) in layout.members() {
            let slot = |input: String, start: i64| Slot {
                input,
                offset: 4 * (start + member.offset) as usize,
                ty: member.ty.clone(),
            };
            let gradient = slot(GRADIENTS.to_owned(), group.start);
            gradient_offsets.insert(member.gradient_name(), gradient.offset);
            gradients.insert(member.name.clone(), gradient);
            weights.insert(member.name.clone(), slot(group.input_name(WEIGHTS), 0));
            sizes.insert(group.input_name(WEIGHTS), group.ty().bytes());
            for moment in recipe.optimizer.moments() {
                optimizer.insert(format!("optimizer.{moment}.{}", member.name), slot(group.input_name(moment), 0));
                sizes.insert(group.input_name(moment), group.ty().bytes());
            }
        }
        Self { weights, gradients, optimizer, numbers, sizes, gradient_offsets }
    }

    /// Whether an input of the program has its memory here.
    pub fn holds(&self, name: &str) -> bool {
        self.sizes.contains_key(name)
    }
}

/// Seeds count up by one each step, so those of different runs start far apart.
pub(super) fn first_seed(seed: u32) -> Literal {
    Literal::vector(DType::I64, [i64::from(seed) << 31])
}

/// The memory of each resident input. Nothing here waits for a stream.
#[derive(Debug)]
pub(super) struct State {
    memory: HashMap<String, Memory>,
    /// Where the program's outputs for the gradients go.
    gradients: HashMap<String, Address>,
}

impl State {
    /// A state in which training has not begun.
    pub fn new(device: &Device, directory: &Directory, weights: &Tensors) -> Result<Self> {
        let allocate =
            |(name, &bytes): (&String, &u64)| Ok((name.clone(), device.allocate(bytes, format_args!("`{name}`"))?));
        let memory: HashMap<_, _> = directory.sizes.iter().map(allocate).collect::<Result<_>>()?;
        let place = |(name, &offset): (&String, &usize)| (name.clone(), memory[GRADIENTS].address().offset(offset));
        let state = Self { gradients: directory.gradient_offsets.iter().map(place).collect(), memory };
        state.start_afresh(directory, weights)?;
        Ok(state)
    }

    /// Sets the weights, and forgets all that the optimiser has learnt. The gaps between parameters get their zeros.
    pub fn start_afresh(&self, directory: &Directory, weights: &Tensors) -> Result<()> {
        self.memory.values().try_for_each(|memory| memory.write(0, &vec![0; memory.size()]))?;
        self.write(&directory.weights, weights)?;
        self.write(&directory.optimizer, &directory.numbers)
    }

    pub fn address(&self, name: &str) -> Option<Address> {
        self.memory.get(name).map(Memory::address).or_else(|| self.gradients.get(name).copied())
    }

    pub fn read_one(&self, slot: &Slot) -> Result<Literal> {
        let mut stored = vec![0; slot.ty.bytes() as usize];
        self.memory[&slot.input].read(slot.offset, &mut stored)?;
        unblock(stored, &slot.ty)
    }

    pub fn read(&self, slots: &Slots) -> Result<Tensors> {
        slots.iter().map(|(name, slot)| Ok((name.clone(), self.read_one(slot)?))).collect()
    }

    /// Fills those of `slots` for which there is a tensor, which must be of the slot's type.
    pub fn write(&self, slots: &Slots, tensors: &Tensors) -> Result<()> {
        for (slot, tensor) in slots.iter().filter_map(|(name, slot)| Some((slot, tensors.get(name)?))) {
            self.memory[&slot.input].write(slot.offset, &block(tensor, slot.ty.format))?;
        }
        Ok(())
    }
}

/// Takes the tensors of `slots` out of `given`, each in its slot's dtype, or names the first that does not fit.
pub(super) fn take(slots: &Slots, given: &mut Tensors) -> Result<Tensors> {
    slots.iter().map(|(name, slot)| Ok((name.clone(), take_one(name, &slot.ty, given)?))).collect()
}

pub(super) fn take_one(name: &str, ty: &TensorType, given: &mut Tensors) -> Result<Literal> {
    let (tensor, wanted) =
        (given.remove(name).ok_or_else(|| Error::tensor(name, "is missing"))?, ty.with_dtype(ty.dtype));
    let found = tensor.ty();
    if *found == wanted {
        Ok(tensor)
    } else if found.shape == ty.shape && found.dtype.is_float() && ty.dtype.holds(found.dtype) {
        Ok(Literal::new(ty.dtype, &ty.shape, tensor.elements())?)
    } else {
        Err(Error::tensor(name, format_args!("is {found}, but the trainer has {wanted}")))
    }
}

/// Names a tensor that is left over.
pub(super) fn refuse_rest(given: &Tensors) -> Result<()> {
    given.keys().next().map_or(Ok(()), |name| Err(Error::tensor(name, "is not a tensor of the trainer")))
}
