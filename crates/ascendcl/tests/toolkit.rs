//! The toolkit folder, and the loader on it.

use std::fs;
use std::process::Command;

use jumar_acl::{Acl, Device, LoadError, Memory};
use jumar_emulator::{ToolkitError, lay_out_toolkit};

#[test]
fn the_folder_loads_as_cann_would_and_others_can_attach() {
    let folder = tempfile::tempdir().unwrap();
    lay_out_toolkit(folder.path()).unwrap();
    let acl = Acl::open(folder.path()).unwrap();
    assert!(acl.is_emulated());
    let memory = Memory::new(&Device::open(&acl, 0).unwrap(), 4).unwrap();
    memory.write(0, b"ab").unwrap();

    // Laying it out again must not disturb the library in use.
    lay_out_toolkit(folder.path()).unwrap();
    let mut bytes = [0; 3];
    memory.read(0, &mut bytes).unwrap();
    assert_eq!(&bytes, b"ab\xff");
    assert_eq!(Acl::attach().unwrap().unwrap().directory(), acl.directory());
}

#[test]
fn a_broken_toolkit_is_an_error_that_names_the_library() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("lib64")).unwrap();
    fs::write(folder.path().join("lib64/libascendcl.so"), "not a library").unwrap();
    let error = Acl::open(folder.path()).unwrap_err();
    assert!(matches!(error, LoadError::Library { .. }) && error.to_string().contains("libascendcl.so"), "{error}");
}

#[test]
fn a_folder_with_other_content_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("set_env.sh"), "# CANN").unwrap();
    assert!(matches!(lay_out_toolkit(folder.path()), Err(ToolkitError::Occupied(_))));
    assert_eq!(fs::read_to_string(folder.path().join("set_env.sh")).unwrap(), "# CANN");
}

#[test]
fn the_script_keeps_any_folder_name_as_text() {
    let parent = tempfile::tempdir().unwrap();
    let home = parent.path().join("it's a $HOME \"folder\"");
    let script = lay_out_toolkit(&home).unwrap();
    let shell = Command::new("sh").args(["-c", r#". "$0" && printf %s "$ASCEND_HOME_PATH""#]).arg(script).output();
    assert_eq!(String::from_utf8(shell.unwrap().stdout).unwrap(), home.to_str().unwrap());
}
