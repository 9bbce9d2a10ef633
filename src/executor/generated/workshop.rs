//! Turns kernels' texts into kernels on one device.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak, mpsc};
use std::thread;

use jumar_acl::Address;
use jumar_acl::generated::{Functions, Kernel};
use jumar_codegen::Kernel as Written;

use super::cache::Cache;
use super::compiler::Compiler;
use crate::executor::Device;

/// The most compilers that run at once. Eight ranks on one host each start this many.
const MOST_BUILDERS: usize = 16;
const AGREES: &[u8] = b"agrees";

/// What a device's programs share. Clones share it.
#[derive(Debug, Clone, Default)]
pub(in crate::executor) struct Workshop(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    tools: OnceLock<Result<Tools, String>>,
    /// By their texts, while some program has them.
    loaded: Mutex<HashMap<String, Weak<Kernel>>>,
    /// Each is kept once given, and marked once taken.
    warnings: Mutex<BTreeMap<String, bool>>,
}

#[derive(Debug)]
pub(super) struct Tools {
    pub functions: Functions,
    /// An emulator runs the text itself, and needs none.
    pub compiler: Option<Compiler>,
    pub cache: Cache,
}

/// The binaries of one program.
pub(super) struct Built<'a> {
    device: &'a Device,
    binaries: HashMap<&'a str, Result<Vec<u8>, String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tools {
    pub fn find(device: &Device) -> Result<Self, String> {
        let acl = device.context().acl();
        let lookup = |name: &str| {
            if acl.directory().is_some() { acl.symbol(name) } else { jumar_emulator::generated::symbol(name) }
        };
        // SAFETY: these are the functions of the device's own ACL, by name, which is never unloaded.
        let functions = unsafe { Functions::from_lookup(lookup) };
        let functions =
            functions.map_err(|name| format!("the installed CANN has no {name}; it needs CANN 8.5 or later"))?;
        let compiler = || Compiler::find(acl.directory().and_then(|folder| folder.parent()), &device.chip());
        Ok(Self { functions, compiler: (!device.is_emulated()).then(compiler).transpose()?, cache: Cache::of_user() })
    }
}

impl Workshop {
    #[cfg(test)]
    pub(super) fn with_tools(tools: Result<Tools, String>) -> Self {
        Self(Arc::new(Shared { tools: tools.into(), ..Shared::default() }))
    }

    /// Builds what is not cached, several at once, and calls `done` for each group that then has its binaries.
    pub(super) fn build<'a>(
        &self,
        device: &'a Device,
        groups: &'a [Vec<Written>],
        done: &mut dyn FnMut(),
    ) -> Built<'a> {
        let mut texts = Vec::from_iter(groups.iter().flatten().map(|kernel| kernel.text.as_str()));
        texts.sort_unstable();
        texts.dedup();
        let (mut binaries, mut waiting) = (HashMap::new(), Vec::from_iter(groups));
        let mut finish = |built: Option<(&'a str, _)>| {
            binaries.extend(built);
            let before = waiting.len();
            waiting.retain(|group| group.iter().any(|kernel| !binaries.contains_key(kernel.text.as_str())));
            (waiting.len()..before).for_each(|_| done());
        };
        finish(None);
        match self.tools(device) {
            Ok(Tools { compiler: Some(compiler), cache, .. }) => {
                let (next, (sender, results)) = (AtomicUsize::new(0), mpsc::channel());
                let builders =
                    thread::available_parallelism().map_or(1, usize::from).min(MOST_BUILDERS).min(texts.len());
                thread::scope(|scope| {
                    for sender in std::iter::repeat_n(sender, builders) {
                        let mut jobs = std::iter::from_fn(|| texts.get(next.fetch_add(1, Ordering::Relaxed)));
                        scope.spawn(move || {
                            jobs.try_for_each(|&text| sender.send((text, self.binary(compiler, cache, text)))).is_ok()
                        });
                    }
                    results.into_iter().for_each(|built| finish(Some(built)));
                });
            }
            tools => texts.into_iter().for_each(|text| finish(Some((text, tools.clone().map(|_| text.into()))))),
        }
        Built { device, binaries }
    }

    pub(super) fn warn(&self, warning: String) {
        lock(&self.0.warnings).entry(warning).or_insert_with_key(|warning| {
            tracing::warn!("{warning}");
            false
        });
    }

    fn tools(&self, device: &Device) -> Result<&Tools, String> {
        self.0.tools.get_or_init(|| Tools::find(device)).as_ref().map_err(String::clone)
    }

    fn binary(&self, compiler: &Compiler, cache: &Cache, text: &str) -> Result<Vec<u8>, String> {
        let key = format!("binary\n{}{text}", compiler.identity);
        cache.get(&key).map_or_else(|| compiler.build(text).inspect(|binary| self.keep(cache, &key, binary)), Ok)
    }

    fn keep(&self, cache: &Cache, key: &str, content: &[u8]) {
        if let Err(cause) = cache.put(key, content) {
            tracing::debug!("{cause}");
            let folder = cache.folder.as_ref().map_or("the cache".into(), |folder| folder.to_string_lossy());
            self.warn(format!("{folder} cannot be written, so kernels will be built again; set JUMAR_CACHE_DIR"));
        }
    }
}

impl Device {
    /// Says what it lacks, if anything.
    pub(crate) fn can_run_generated_kernels(&self) -> Result<(), String> {
        if self.chip().vector_cores() == 0 {
            return Err(jumar_codegen::Refusal::Chip.to_string());
        }
        self.generated.tools(self).map(drop)
    }

    /// What loading programs has found since the last call, that makes them slower and is no error.
    pub fn take_warnings(&self) -> Vec<String> {
        let mut warnings = lock(&self.generated.0.warnings);
        warnings
            .iter_mut()
            .filter_map(|(text, is_taken)| (!std::mem::replace(is_taken, true)).then(|| text.clone()))
            .collect()
    }
}

impl Built<'_> {
    pub fn load(&mut self, written: &Written) -> Result<Arc<Kernel>, String> {
        let (workshop, text) = (&self.device.generated, written.text.as_str());
        let mut loaded = lock(&workshop.0.loaded);
        if let Some(kernel) = loaded.get(text).and_then(Weak::upgrade) {
            return Ok(kernel);
        }
        let (functions, binary) = (workshop.tools(self.device)?.functions, self.binaries[text].clone()?);
        let kernel =
            Kernel::load(functions, self.device.context(), binary, written.name).map_err(|it| it.to_string())?;
        let kernel = Arc::new(kernel);
        loaded.retain(|_, kernel| kernel.strong_count() > 0);
        loaded.insert(text.to_owned(), Arc::downgrade(&kernel));
        Ok(kernel)
    }

    /// On a chip whose kernels take one.
    pub fn sync_address(&self) -> Result<Option<Address>, String> {
        let (device, functions) = (self.device, self.device.generated.tools(self.device)?.functions);
        let address = device.chip().capabilities().has_sync_address.then(|| functions.sync_address(device.context()));
        address.transpose().map_err(|fault| fault.to_string())
    }

    /// Whether built kernels may be trusted. `trial` says how they differ from their commands, and is run once for good.
    pub fn verdict(
        &self,
        kernels: &[Written],
        trial: impl FnOnce() -> crate::Result<Option<String>>,
    ) -> Result<(), String> {
        let workshop = &self.device.generated;
        let Tools { compiler: Some(compiler), cache, .. } = workshop.tools(self.device)? else { return Ok(()) };
        let key =
            format!("verdict\n{}{}", compiler.identity, String::from_iter(kernels.iter().map(|it| it.text.as_str())));
        let verdict = match cache.get(&key) {
            Some(verdict) => verdict,
            None => {
                let difference = trial().map_err(|fault| format!("its kernel could not be checked: {fault}"))?;
                let verdict = difference.map_or(AGREES.to_vec(), String::into_bytes);
                workshop.keep(cache, &key, &verdict);
                verdict
            }
        };
        if verdict == AGREES { Ok(()) } else { Err(String::from_utf8_lossy(&verdict).into_owned()) }
    }
}
