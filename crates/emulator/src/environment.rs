//! The devices of the drop-in library, as environment variables describe them.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::chip::Chip;
use crate::runtime::{self, Device};
use crate::trace::Writer;

const DEFAULT_SOC: &str = "Ascend910B2";
/// As in the vendor's training servers. A device costs nothing until it is used.
const DEFAULT_DEVICES: i32 = 8;
const MOST_DEVICES: i32 = 64;

fn setting(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn number(name: &str) -> Option<i32> {
    setting(name)?.to_str()?.parse().ok()
}

pub(crate) fn create_devices() -> Result<Vec<Arc<Device>>, String> {
    let soc = setting("JUMAR_EMULATOR_SOC").unwrap_or(DEFAULT_SOC.into());
    let dry = match setting("JUMAR_EMULATOR_DRY") {
        Some(dry) if dry == "1" => true,
        Some(dry) if dry != "0" => return Err(format!("JUMAR_EMULATOR_DRY must be 0 or 1, not {dry:?}")),
        _ => false,
    };
    let chip = Chip::named(&soc.to_string_lossy()).map_err(|error| format!("JUMAR_EMULATOR_SOC: {error}"))?;
    let (slots, trace) = (visible_slots(device_count()?)?, setting("JUMAR_EMULATOR_TRACE"));
    let own = number("LOCAL_RANK").filter(|rank| (0..slots.len() as i32).contains(rank)).unwrap_or(0);
    let create = |index, slot| {
        let mut device = Device::new(index, chip, dry);
        device.slot = Some(slot);
        let mut state = device.state();
        let path = trace.as_ref().map(|path| trace_path(path.as_ref(), (index != own).then_some(index)));
        state.trace = path.map(|path| Writer::new(path, &chip));
        state.broken_op = env::var("JUMAR_EMULATOR_BREAK").ok();
        drop(state);
        device
    };
    Ok(slots.into_iter().map(|slot| runtime::register(|index| create(index, slot))).collect())
}

fn device_count() -> Result<i32, String> {
    const NAME: &str = "JUMAR_EMULATOR_DEVICES";
    let Some(text) = setting(NAME) else { return Ok(DEFAULT_DEVICES) };
    let count = number(NAME).filter(|count| (1..=MOST_DEVICES).contains(count));
    count.ok_or_else(|| format!("{NAME} must be a number from 1 to {MOST_DEVICES}, not {text:?}"))
}

/// As in CANN, the list ends at the first entry that is not a device, and must ascend.
fn visible_slots(count: i32) -> Result<Vec<i32>, String> {
    const NAME: &str = "ASCEND_RT_VISIBLE_DEVICES";
    let Some(list) = env::var_os(NAME) else { return Ok((0..count).collect()) };
    let list = list.to_string_lossy();
    let slots: Vec<i32> =
        list.split(',').map_while(|it| it.parse().ok().filter(|it| (0..count).contains(it))).collect();
    if slots.is_empty() {
        return Err(format!("{NAME} is {list:?}, which leaves none of the {count} devices visible"));
    }
    if !slots.is_sorted_by(|earlier, later| earlier < later) {
        return Err(format!("{NAME} must list devices in ascending order, not as {list:?}"));
    }
    Ok(slots)
}

/// `step.jsonl` becomes `step.rank1.jsonl` in a rank of a job, and `step.npu2.jsonl` for a process's further device.
fn trace_path(path: &Path, further_device: Option<i32>) -> PathBuf {
    let rank = number("RANK").filter(|_| number("WORLD_SIZE").is_some_and(|size| size > 1));
    let tags = [rank.map(|rank| format!(".rank{rank}")), further_device.map(|index| format!(".npu{index}"))];
    let tags: String = tags.into_iter().flatten().collect();
    let Some(mut name) = path.file_stem().filter(|_| !tags.is_empty()).map(OsString::from) else { return path.into() };
    name.push(tags);
    path.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
    path.with_file_name(name)
}
