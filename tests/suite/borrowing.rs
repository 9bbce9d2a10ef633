//! Jumar beside another client of ACL: whose options hold, and whose context, stream and memory are used.

#![expect(clippy::disallowed_methods, reason = "the tests play a host that sets aclop's options")]

use jumar::acl::CompileOption;
use jumar::emulator::Emulator;
use jumar::testing::Samples;
use jumar::{Chip, Device, Executable, Interface, precision_loss};

use crate::common::{STEP, assert_mentions, compile, compile_for, step_inputs, step_outputs};

const BLOCKED: &str = "jir 1\n%x = input : f16[2,18,3,2]\noutput y = %x @NC1HWC0";
const OPTIONS: [CompileOption; 3] =
    [CompileOption::PRECISION_MODE, CompileOption::ALLOW_HF32, CompileOption::CACHE_MODE];

#[test]
fn a_hosts_options_are_left_alone_but_the_kernel_cache_is_on_unless_it_says_otherwise() {
    let emulator = Emulator::new(Chip::default().name).unwrap();
    let (host, options) =
        (emulator.open().unwrap(), || OPTIONS.map(|it| emulator.compile_option(it).unwrap_or_default()));
    host.set_compile_option(CompileOption::PRECISION_MODE, "force_fp16").unwrap();
    Device::from_acl(host.clone()).unwrap();
    assert_eq!(options(), ["force_fp16", "", "enable"]);
    host.set_compile_option(CompileOption::CACHE_MODE, "disable").unwrap();
    Device::from_acl(host.clone()).unwrap();
    assert_eq!(options(), ["force_fp16", "", "disable"]);
}

#[test]
fn a_program_runs_whatever_the_hosts_jit_setting_and_leaves_it_as_it_was() {
    for (setting, is_told) in [("enable", true), ("enable", false), ("disable", true), ("disable", false)] {
        let emulator = Emulator::new(Chip::default().name).unwrap();
        let host = emulator.open().unwrap();
        host.set_compile_option(CompileOption::JIT_COMPILE, setting).unwrap();
        let device = Device::from_acl(host).unwrap();
        let device = if is_told { device.with_host_jit(setting == "enable") } else { device };
        let executable = Executable::load(compile(STEP, device.chip()), &device).unwrap();
        assert_eq!(executable.run(&step_inputs()).unwrap(), step_outputs());
        let blocked = Executable::load(compile(BLOCKED, device.chip()), &device).unwrap();
        let inputs = Samples::new(0).inputs(blocked.program().graph()).unwrap();
        (0..2).for_each(|_| assert_eq!(blocked.run(&inputs).unwrap()["y"], inputs["x"]));
        assert_eq!(emulator.is_jit_on(), setting == "enable");
    }
}

#[test]
fn what_a_hosts_options_round_is_named() {
    let (program, keep) = (compile_for(Interface::Aclop, STEP, Chip::default()), Some("must_keep_origin_dtype"));
    assert_mentions(precision_loss(&program, Some("allow_fp32_to_fp16"), None).unwrap(), &["allow_fp32", "model.py:7"]);
    assert_mentions(precision_loss(&program, keep, Some("11")).unwrap(), &["HF32", "model.py:7"]);
    assert_eq!([precision_loss(&program, keep, Some("10")), precision_loss(&program, None, None)], [None, None]);
}

/// The host is C code in all but name: it loads the drop-in library itself, and knows nothing of Jumar's owners.
#[cfg(feature = "cli")]
mod raw {
    use std::ffi::{c_char, c_void};
    use std::path::Path;
    use std::ptr::{null, null_mut};

    use jumar::Address;
    use libloading::Library;

    use super::*;
    use crate::executor::{is_on_drop_in, run_on_drop_in};
    use crate::training::{batch, device, recipes, state, train, trainer};

    /// Calls a function of ACL by its name, and gives what it returns.
    macro_rules! call {
        ($acl:ident.$name:ident($($arg:expr => $ty:ty),*) -> $ret:ty) => {
            $acl.get::<unsafe extern "C" fn($($ty),*) -> $ret>(stringify!($name)).unwrap()($($arg),*)
        };
        ($acl:ident.$name:ident($($args:tt)*)) => { assert_eq!(call!($acl.$name($($args)*) -> i32), 0) };
    }

    type Handle = *mut c_void;

    fn load_acl() -> Library {
        let home = std::env::var_os("ASCEND_HOME_PATH").unwrap();
        // SAFETY: it is the emulator, which has no initialisers.
        unsafe { Library::new(Path::new(&home).join("lib64/libascendcl.so")) }.unwrap()
    }

    #[test]
    fn options_that_nobody_has_chosen_are_jumars_even_if_acl_was_loaded_first() {
        if !is_on_drop_in() {
            return run_on_drop_in("Ascend910B2", &["options_that_nobody"]);
        }
        let acl = load_acl();
        // SAFETY: the signature is ACL's.
        let lengths = || OPTIONS.map(|it| unsafe { call!(acl.aclGetCompileoptSize(it.0 => i32) -> usize) });
        assert_eq!(lengths(), [0; 3]);
        let _device = Device::find(0).unwrap().unwrap();
        assert_eq!(lengths(), ["must_keep_origin_dtype", "00", "enable"].map(|value| value.len() + 1));

        // SAFETY: the signature is ACL's.
        unsafe { call!(acl.aclSetCompileopt(OPTIONS[0].0 => i32, c"force_fp16".as_ptr() => *const c_char)) };
        Device::find(0).unwrap().unwrap();
        assert_eq!(lengths()[0], "force_fp16".len() + 1);
    }

    #[test]
    fn a_trainer_runs_on_a_hosts_context_stream_and_memory_and_leaves_them_to_it() {
        if !is_on_drop_in() {
            return run_on_drop_in("Ascend910A", &["a_trainer_runs_on_a_hosts"]);
        }
        const TO_DEVICE: i32 = 1;
        let (acl, [recipe, _], batch) = (load_acl(), recipes(), batch(0));
        let [mut context, mut stream, mut other, mut current]: [Handle; 4] = [null_mut(); 4];
        // SAFETY: the signatures are ACL's, and the host's context, stream and memory outlive the trainer.
        let learnt = unsafe {
            call!(acl.aclInit(null() => *const u8));
            call!(acl.aclrtCreateContext(&mut context => *mut Handle, 0 => i32));
            call!(acl.aclSetCompileopt(OPTIONS[0].0 => i32, c"must_keep_origin_dtype".as_ptr() => *const c_char));
            call!(acl.aclrtCreateStream(&mut stream => *mut Handle));
            let upload = |bytes: &[u8]| {
                let (mut to, from, size) = (null_mut(), bytes.as_ptr(), bytes.len());
                call!(acl.aclrtMalloc(&mut to => *mut Handle, size => usize, 0 => i32));
                call!(acl.aclrtMemcpy(to => Handle, size => usize, from => *const u8, size => usize, TO_DEVICE => i32));
                Address(to.expose_provenance())
            };
            let addresses: Vec<_> =
                batch.iter().map(|(name, tensor)| (name.as_str(), upload(tensor.bytes()))).collect();

            let device = Device::borrow_current().unwrap();
            // From here on the host works in another context.
            call!(acl.aclrtCreateContext(&mut other => *mut Handle, 0 => i32));
            let mut trainer = trainer(&device, &recipe);
            trainer.set_stream(device.borrow_stream(stream)).unwrap();
            for _ in 0..3 {
                trainer.launch_gradients(&addresses).and_then(|()| trainer.apply_gradients()).unwrap();
            }
            let learnt = state(&trainer);
            trainer.launch_gradients(&addresses).unwrap();
            drop((trainer, device));

            call!(acl.aclrtGetCurrentContext(&mut current => *mut Handle));
            assert_eq!(current, other);
            call!(acl.aclrtSetCurrentContext(context => Handle));
            // This would fail if the trainer had freed memory under the work that it left queued.
            call!(acl.aclrtSynchronizeStream(stream => Handle));
            addresses.iter().for_each(|(_, address)| call!(acl.aclrtFree(address.0 => usize)));
            let (mut free, mut total) = (0, 1);
            call!(acl.aclrtGetMemInfo(1 => i32, &mut free => *mut usize, &mut total => *mut usize));
            assert_eq!(free, total);
            call!(acl.aclrtDestroyStream(stream => Handle));
            [context, other].into_iter().for_each(|context| call!(acl.aclrtDestroyContext(context => Handle)));
            learnt
        };

        let mut own = trainer(&device("Ascend910A"), &recipe);
        (0..3).for_each(|_| _ = train(&mut own, 0..1));
        assert_eq!(learnt, state(&own));
    }
}
