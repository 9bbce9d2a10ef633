//! Finds CANN and loads its functions.

use std::env;
use std::error::Error as _;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Arc;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use crate::Interface;
use crate::aclnn::Aclnn;
use crate::sys::Table;

const RUNTIME: &str = "libascendcl.so";
/// Releases differ in which library has which function, so every one of these that exists is searched.
const COMPANIONS: [&str; 3] = ["libacl_op_compiler.so", "libacl_rt.so", "libacl_op_executor.so"];
const ACLNN_OBJECTS: &str = "libnnopbase.so";
/// CANN 9 also spreads the operators over libraries whose names start like this one's.
const ACLNN_OPERATORS: &str = "libopapi.so";
/// Where CANN 8 has that library, under `ASCEND_OPP_PATH` and before the host's architecture.
const ACLNN_IN_PACKAGE: &str = "built-in/op_impl/ai_core/tbe/op_api/lib/linux";
/// The variables that a toolkit's `set_env.sh` points at its folder.
const HOME_VARIABLES: [&str; 2] = ["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"];
const DEFAULT_HOMES: [&str; 2] = ["/usr/local/Ascend/ascend-toolkit/latest", "/usr/local/Ascend/cann"];
/// Only the emulator's drop-in library exports this.
const EMULATOR_SYMBOL: &str = "jumarEmulatorMark";

/// CANN is present, but cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// A library is missing from the toolkit, or the system refused it.
    #[error("cannot load {}: {reason}", path.display())]
    Library {
        /// The library.
        path: PathBuf,
        /// The system loader's message.
        reason: String,
    },
    /// No library has a function that Jumar needs.
    #[error("the ACL libraries in {} have no function {symbol}", directory.display())]
    MissingSymbol {
        /// The folder of libraries.
        directory: PathBuf,
        /// The function.
        symbol: &'static str,
    },
    /// A toolkit is installed, but the variables that its compiler needs are not set.
    #[error("CANN is installed in {} but ASCEND_HOME_PATH is not set: source its set_env.sh", .0.display())]
    NoEnvironment(PathBuf),
}

/// An implementation of ACL. Clones share it.
#[derive(Clone, Debug)]
pub struct Acl {
    table: Arc<Table>,
    directory: Option<Arc<Path>>,
    emulated: bool,
    /// The functions that the libraries lack, each of an [`Interface`].
    missing: Arc<[&'static str]>,
}

impl Acl {
    /// The ACL that this process has loaded already, or else the one that the environment names.
    ///
    /// `Ok(None)` means that CANN is absent. One that is present but broken is an error.
    pub fn find() -> Result<Option<Self>, LoadError> {
        if let Some(acl) = Self::attach()? {
            return Ok(Some(acl));
        }
        if let Some(home) = HOME_VARIABLES.iter().filter_map(env::var_os).find(|home| !home.is_empty()) {
            return Self::open(Path::new(&home)).map(Some);
        }
        let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        if let Some(directory) =
            env::split_paths(&search_path).find(|dir| dir.is_absolute() && dir.join(RUNTIME).exists())
        {
            return Self::load(&directory).map(Some);
        }
        match DEFAULT_HOMES.iter().map(Path::new).find(|home| home.exists()) {
            Some(home) => Err(LoadError::NoEnvironment(home.to_owned())),
            None => Ok(None),
        }
    }

    /// The ACL that another client in this process, such as `torch_npu`, has loaded.
    pub fn attach() -> Result<Option<Self>, LoadError> {
        loaded_directory().map(|directory| Self::load(&directory)).transpose()
    }

    /// Loads the libraries of the toolkit in the folder `home`. They stay loaded until the process ends.
    pub fn open(home: &Path) -> Result<Self, LoadError> {
        Self::load(&home.join("lib64"))
    }

    /// An emulator that is linked into the program.
    ///
    /// # Safety
    /// The functions must behave as ACL's do.
    #[doc(hidden)]
    pub unsafe fn from_table(table: Table) -> Self {
        Self { table: Arc::new(table), directory: None, emulated: true, missing: Arc::default() }
    }

    /// The folder that the libraries came from, unless they are linked in.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// Whether this is Jumar's emulator, linked in or loaded as a library.
    pub fn is_emulated(&self) -> bool {
        self.emulated
    }

    /// Fails, naming a function, unless the libraries have all of `interface`.
    #[doc(hidden)]
    pub fn require(&self, interface: Interface) -> Result<(), LoadError> {
        if interface == Interface::Aclnn {
            return self.load_aclnn().map(drop);
        }
        let symbol = interface.functions().iter().find(|name| self.missing.contains(name));
        match symbol.zip(self.directory()) {
            Some((symbol, directory)) => Err(LoadError::MissingSymbol { directory: directory.to_owned(), symbol }),
            None => Ok(()),
        }
    }

    /// Loads the aclnn that lies beside the libraries, which is large and not always needed. An ACL that is linked in
    /// has none beside it.
    #[doc(hidden)]
    pub fn load_aclnn(&self) -> Result<Option<Aclnn>, LoadError> {
        let Some(directory) = self.directory() else { return Ok(None) };
        let objects = open(directory.join(ACLNN_OBJECTS))?;
        // One that does not load, as for want of HCCL, costs only its own operators.
        let (mut libraries, mut fault) = (Vec::new(), None);
        for path in operator_libraries(directory) {
            match open(path) {
                Ok(library) => libraries.push(library),
                Err(error) => fault = Some(error),
            }
        }
        if let Some(fault) = fault.filter(|_| libraries.is_empty()) {
            return Err(fault);
        }
        libraries.push(objects);
        let lookup = move |name: &str| libraries.iter().find_map(|library| Some(address(library, name)?.cast_const()));
        // SAFETY: the addresses come from aclnn's libraries, by name, and these are never unloaded.
        let aclnn = unsafe { Aclnn::from_lookup(lookup) };
        aclnn.map(Some).map_err(|symbol| LoadError::MissingSymbol { directory: directory.to_owned(), symbol })
    }

    /// The address of a function that the table does not hold. An ACL that is linked in has none.
    #[doc(hidden)]
    pub fn symbol(&self, name: &str) -> Option<*const c_void> {
        let paths = [RUNTIME].into_iter().chain(COMPANIONS).filter_map(|file| Some(self.directory()?.join(file)));
        paths.filter(|path| path.exists()).find_map(|path| Some(address(&open(path).ok()?, name)?.cast_const()))
    }

    /// The raw functions.
    #[doc(hidden)]
    pub fn table(&self) -> &Table {
        &self.table
    }

    fn load(directory: &Path) -> Result<Self, LoadError> {
        let companions = COMPANIONS.iter().map(|name| directory.join(name)).filter(|path| path.exists());
        let libraries =
            [directory.join(RUNTIME)].into_iter().chain(companions).map(open).collect::<Result<Vec<_>, _>>()?;
        let lookup = |name: &str| libraries.iter().find_map(|library| address(library, name));
        // SAFETY: the addresses come from ACL's libraries, by name.
        let (table, missing) = unsafe { Table::resolve(lookup) };
        let is_optional = |name| Interface::ALL.iter().any(|interface| interface.functions().contains(&name));
        if let Some(&symbol) = missing.iter().find(|name| !is_optional(name)) {
            return Err(LoadError::MissingSymbol { directory: directory.to_owned(), symbol });
        }
        Ok(Self {
            table: Arc::new(table),
            directory: Some(directory.into()),
            emulated: lookup(EMULATOR_SYMBOL).is_some(),
            missing: missing.into(),
        })
    }
}

/// The libraries of aclnn's operators, in the order in which the vendor's client searches them.
fn operator_libraries(directory: &Path) -> Vec<PathBuf> {
    let is_part = |path: &PathBuf| {
        let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        name.starts_with("libopapi_") && name.ends_with(".so")
    };
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(is_part).collect();
    paths.sort();
    let package = env::var_os("ASCEND_OPP_PATH").map_or_else(|| directory.with_file_name("opp"), PathBuf::from);
    let places = [directory.to_owned(), package.join(ACLNN_IN_PACKAGE).join(env::consts::ARCH)];
    let whole = places.iter().map(|place| place.join(ACLNN_OPERATORS)).find(|path| path.exists());
    // With none at all, the error names the usual one.
    paths.extend(whole.or_else(|| paths.is_empty().then(|| directory.join(ACLNN_OPERATORS))));
    paths
}

/// CANN's compiler loads plug-ins that expect its symbols to be global, and does not survive being unloaded.
fn open(path: PathBuf) -> Result<Library, LoadError> {
    // SAFETY: the user's environment names this library as ACL, so its initialisers are trusted.
    unsafe { Library::open(Some(&path), RTLD_LAZY | RTLD_GLOBAL | libc::RTLD_NODELETE) }.map_err(|error| {
        let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        LoadError::Library { path, reason }
    })
}

fn address(library: &Library, name: &str) -> Option<*mut c_void> {
    // SAFETY: only the symbol's address is read.
    unsafe { library.get::<*mut c_void>(name) }
        .ok()
        .map(|symbol| symbol.into_raw())
        .filter(|address| !address.is_null())
}

fn loaded_directory() -> Option<PathBuf> {
    // SAFETY: RTLD_NOLOAD runs no code.
    let library = unsafe { Library::open(Some(RUNTIME), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()?;
    library_folder(address(&library, "aclInit")?.addr())
}

/// The folder of the shared library that holds the code at `function`.
pub fn library_folder(function: usize) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is plain data, and its file name is null or a C string that lives as long as the library.
    let file = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(ptr::without_provenance(function), &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| CStr::from_ptr(info.dli_fname))?
    };
    Path::new(OsStr::from_bytes(file.to_bytes())).parent().map(Path::to_owned)
}
