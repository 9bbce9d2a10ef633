//! Commands on a side stream.

use std::cell::Cell;
use std::sync::OnceLock;

use jumar::acl::sys::{Table, aclError, aclrtEvent, aclrtStream};
use jumar::acl::{self, Acl};
use jumar::emulator::Emulator;
use jumar::passes::Planning;
use jumar::testing::Samples;
use jumar::train::Trainer;
use jumar::{Chip, DType, Device, Executable, Literal, Pipeline, Program, Report, Stage, Target, Tensors};

use crate::common::{assert_mentions, tensors, ungrouped};
use crate::faults::Failures;
use crate::stages::three_stages;
use crate::training::{device, recipes, state, train, trainer};

/// The emulator runs the side stream as late as it may, which shows a wait that the main stream lacks. Run as early as
/// it may, it shows a wait that it lacks itself.
#[derive(Clone, Copy, Default)]
struct Timing {
    side_is_early: bool,
    /// How many waits reach the device before one is lost.
    loses_wait: Option<usize>,
    main: usize,
}

thread_local!(static TIMING: Cell<Timing> = Cell::default());
static EMULATOR: OnceLock<Table> = OnceLock::new();

unsafe extern "C" fn record(event: aclrtEvent, stream: aclrtStream) -> aclError {
    let (table, timing) = (EMULATOR.get().unwrap(), TIMING.get());
    // SAFETY: the caller's promise.
    unsafe {
        if timing.side_is_early && stream.addr() != timing.main {
            assert_eq!((table.aclrtSynchronizeStream)(stream), aclError::SUCCESS);
        }
        (table.aclrtRecordEvent)(event, stream)
    }
}

unsafe extern "C" fn wait(stream: aclrtStream, event: aclrtEvent) -> aclError {
    let timing = TIMING.get();
    TIMING.set(Timing { loses_wait: timing.loses_wait.and_then(|count| count.checked_sub(1)), ..timing });
    if timing.loses_wait == Some(0) {
        return aclError::SUCCESS;
    }
    // SAFETY: the caller's promise.
    unsafe { (EMULATOR.get().unwrap().aclrtStreamWaitEvent)(stream, event) }
}

/// The outputs with the side stream late, and with it early.
#[expect(clippy::disallowed_methods, reason = "it stands in for CANN")]
fn run_both_ways(program: &Program, inputs: &Tensors, loses_wait: Option<usize>) -> [Tensors; 2] {
    [false, true].map(|side_is_early| {
        let owner = Emulator::new(program.chip().name).unwrap().open().unwrap();
        let mut table = *EMULATOR.get_or_init(|| *owner.acl().table());
        (table.aclrtRecordEvent, table.aclrtStreamWaitEvent) = (record, wait);
        let owners_stream = acl::Stream::new(&owner).unwrap();
        let _current = owners_stream.bind().unwrap();
        // SAFETY: the table is the emulator's but for two functions that call it, and `owner` outlives the device.
        let context = unsafe { acl::Device::borrow_current(&Acl::from_table(table)) }.unwrap();
        let device = Device::from_acl(context).unwrap();
        let executable = Executable::load(program.clone(), &device).unwrap();
        // A run takes the stream that was dropped last.
        TIMING.set(Timing { side_is_early, loses_wait, main: device.stream().unwrap().id() });
        executable.run(inputs).unwrap()
    })
}

fn with_aside(text: &str) -> Program {
    let mut planning = Planning::default();
    planning.is_aside = |_, node, _| node.origin.name().starts_with("aside");
    Pipeline::default().with_planning(planning).compile(&text.parse().unwrap(), &ungrouped(Target::default())).unwrap()
}

/// The side stream waits for the main one, and then the main one for it.
const RELAY: &str = "jir 1
    %x = input : f32[2]
    %squared = aten.mul(%x, %x)
    %aside = aten.neg(%squared)
    %y = aten.maximum(%aside, %x)
    output %y";

fn relay_tensors() -> [Tensors; 2] {
    [tensors(&[("x", &[2], &[-0.5, 2.])]), tensors(&[("y", &[2], &[-0.25, 2.])])]
}

#[test]
fn any_commands_may_run_on_the_side_stream() {
    let mut planning = Planning::default();
    planning.is_aside = |_, node, _| node.origin.name().ends_with(['1', '2', '5', '8']);
    planning.workspace_bytes = |_, node, _| 100 * u64::from(node.origin.name().ends_with(['2', '3']));
    let mut waits = 0;
    for seed in 0..60 {
        let (graph, inputs, outputs) = three_stages(seed);
        let pipeline = if seed % 2 == 0 { Pipeline::default() } else { Pipeline::unoptimized() };
        let program = pipeline.with_planning(planning).compile(&graph, &Target::default()).unwrap();
        waits += Stage::ALL.iter().flat_map(|&it| &program.stage(it).commands).filter_map(|it| it.waits_for).count();
        assert_eq!(run_both_ways(&program, &inputs, None), [outputs.clone(), outputs], "{graph}");
    }
    assert!(waits > 60, "{waits}");
}

#[test]
fn a_missing_wait_shows_on_the_emulator() {
    let (program, [inputs, outputs]) = (with_aside(RELAY), relay_tensors());
    let is_right = |loses_wait| run_both_ways(&program, &inputs, loses_wait).map(|actual| actual == outputs);
    assert_eq!(is_right(None), [true, true]);
    // The first wait is the fork.
    assert_eq!(is_right(Some(1)), [true, false]);
    assert_eq!(is_right(Some(2)), [false, true]);
}

#[test]
fn dropout_masks_are_drawn_beside_the_main_stream() {
    let text =
        "jir 1\n%x = input : f16[32,32]\n%h = aten.mm(%x, %x)\n%y, _ = aten.native_dropout(%h, 0.5, true)\noutput %y";
    let (graph, target) = (text.parse().unwrap(), Target::new("910A".parse().unwrap()));
    let (alone, aside) = (Pipeline::default().with_planning(Planning::default().on_one_stream()), Pipeline::default());
    let [single, forked] = [&alone, &aside].map(|pipeline| pipeline.compile(&graph, &target).unwrap());
    let inputs = Samples::new(0).inputs(&graph).unwrap();
    assert_eq!(run_both_ways(&forked, &inputs, None), run_both_ways(&single, &inputs, None));

    let report = Report::new(&forked);
    let drawn: Vec<_> = report.stages[0].commands.iter().filter(|command| command.is_on_side_stream).collect();
    assert_eq!(drawn.iter().map(|it| (it.op, it.waits_for)).collect::<Vec<_>>(), [("StatelessDropOutGenMask", None)]);
    let saving = Report::new(&single).step.modelled_ms - report.step.modelled_ms;
    assert!((saving - drawn[0].modelled_ms).abs() < 1e-9, "the product hides the draw");
    assert_mentions(format!("{report:#}"), &["(AI CPU)  (on the side stream)", "(after %y)"]);
    assert_mentions(jumar::explain(&graph, &target, &aside, "dropout").unwrap(), &["on the side stream"]);
}

#[test]
fn a_trainer_that_watches_the_overflow_flag_learns_the_same_with_its_draws_aside() {
    let [recipe, _] = recipes();
    let alone = recipe.clone().pipeline(Pipeline::default().with_planning(Planning::default().on_one_stream()));
    let mut trainers = [alone, recipe].map(|recipe| trainer(&device("Ascend910A"), &recipe));
    let has_side_stream =
        |it: &Trainer| it.program().stage(Stage::Forward).commands.iter().any(|it| it.is_on_side_stream);
    assert_eq!(trainers.each_ref().map(has_side_stream), [false, true]);
    let [single, forked] = trainers.each_mut().map(|trainer| (train(trainer, 0..2), state(trainer)));
    assert_eq!(single, forked);
}

#[test]
fn a_fault_on_the_side_stream_surfaces_at_the_callers_wait() {
    let text =
        "jir 1\n%t = input : f32[3,2]\n%i = input : i64[1]\n%aside = aten.index_select(%t, 0, %i)\noutput %aside";
    let executable = Executable::load(with_aside(text), &Device::emulator(Chip::default()).unwrap()).unwrap();
    let mut inputs = tensors(&[("t", &[3, 2], &[0.0; 6])]);
    inputs.insert("i".into(), Literal::vector(DType::I64, [7]));
    assert_mentions(executable.run(&inputs).unwrap_err(), &["%aside", "aclrtSynchronizeStream failed"]);
}

#[test]
fn each_call_for_the_side_stream_may_fail() {
    let (emulator, program) = (Emulator::new(Chip::default().name).unwrap(), with_aside(RELAY));
    let work = || Executable::load(program.clone(), &Device::on_emulator(&emulator)?)?.run(&relay_tensors()[0]);
    let calls = ["aclrtCreateEventExWithFlag failed", "aclrtRecordEvent failed", "aclrtStreamWaitEvent failed"];
    assert_mentions(Failures::of(&emulator, work).messages(), &calls);
}
