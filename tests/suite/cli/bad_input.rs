//! Input that is wrong or too large, and output that cannot be written.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use jumar::files::write_tensors;

use super::Desk;
use crate::common::{STEP, step_inputs, tensors};

#[test]
fn a_graph_past_a_limit_is_refused_in_a_short_message() {
    let desk = Desk::new();
    for (statements, message) in [
        ("%y = input : f32[4294967296,4294967296]".to_owned(), "past the limit of 2^40 elements"),
        ("%y = aten.repeat(%x, [9223372036854775807])".to_owned(), "past the limit of 2^40 elements"),
        ("%y = input : f32[99999999999999999999]".to_owned(), "expected a size"),
        (format!("%y = input : f32[{}]", "1,".repeat(17)), "rank 17 is past the limit of 16"),
        (format!("%y = aten.cat({}", "[".repeat(100_000)), "expected a value, found `[`"),
        (format!("%y = aten.view(%x, [{}])", "1,".repeat(500_000)), "limit of 500000 names, arguments and sizes"),
        ("load:\n".repeat(500_000), "past the limit of 500000 statements"),
        (format!("%y = aten.neg(%{})", "a".repeat(100_000)), "a is not defined above this line"),
        ((0..5000).map(|n| format!("_ = op{n}()\n")).collect(), "unsupported ops `op0`, `op1`"),
    ] {
        desk.write("bad.jir", format!("jir 1\n%x = input : f32[4]\n{statements}"));
        desk.expect("compile bad.jir", 1, &[message, "bad.jir:"]);
    }
    desk.expect("compile /dev/zero", 1, &["past the limit of 64 MiB"]);
}

#[test]
fn a_graph_in_another_encoding_is_called_that() {
    let desk = Desk::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (content, message) in [
        (utf16(STEP), "as UTF-16 does"),
        (utf16(&format!("\u{feff}{STEP}")), "save it as UTF-8"),
        (b"jir 1\n# caf\xe9\n".to_vec(), "not UTF-8 text at line 2"),
    ] {
        desk.write("bad.jir", content);
        desk.expect("compile bad.jir", 1, &[message]);
    }
}

#[test]
fn a_graph_too_large_to_run_still_compiles() {
    let desk = Desk::new();
    for (elements, message) in
        [(1i64 << 40, "out of device memory: 8796093022208 bytes"), (1 << 29, "out of host memory")]
    {
        desk.write("big.jir", format!("jir 1\n%x = input : f32[{elements}]\n%y = aten.neg(%x)\noutput %y"));
        desk.expect("explain big.jir", 0, &[]);
        desk.expect("run big.jir --random-inputs", 1, &[message]);
    }
    // Padding makes each of these 2^50 bytes, and their sum passes 64 bits.
    let inputs = (0..17_000).map(|n| format!("%x{n} = input : f32[1,1,1048576,1048576]@FRACTAL_Z\n"));
    desk.write("big.jir", format!("jir 1\n{}", inputs.collect::<String>()));
    desk.expect("compile big.jir --unoptimized", 0, &["peak memory 18446744.1 TB"]);
}

/// A safetensors file with one tensor, of zeros that take no room on disk.
fn write_one_tensor(desk: &Desk, file: &str, name: &str, dtype: &str, elements: u64, bytes: u64) {
    let header = format!(r#"{{"{name}":{{"dtype":"{dtype}","shape":[{elements}],"data_offsets":[0,{bytes}]}}}}"#);
    desk.write(file, [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat());
    File::options().write(true).open(desk.path(file)).unwrap().set_len(8 + header.len() as u64 + bytes).unwrap();
}

#[test]
fn bad_tensors_are_refused_by_name_and_the_old_output_survives() {
    let desk = Desk::new();
    desk.write("out", "precious");
    let whole = fs::read(desk.path("in")).unwrap();
    desk.write("short", &whole[..whole.len() - 1]);
    desk.write("long", [&whole[..], b"\n"].concat());
    desk.write("headless", &whole[..20]);
    let write_changed = |file: &str, removed: &str, added: &[(&str, &[i64], &[f64])]| {
        let mut inputs = step_inputs();
        inputs.remove(removed);
        inputs.extend(tensors(added));
        write_tensors(desk.path(file), &inputs).unwrap();
    };
    write_changed("wrong", "w", &[("w", &[4], &[0.; 4])]);
    write_changed("missing", "dy", &[]);
    write_changed("extra", "", &[("z", &[], &[0.])]);
    write_changed("misspelt", "w", &[("W", &[2, 2], &[0.; 4])]);
    write_one_tensor(&desk, "double", "count", "F64", 1, 8);
    write_one_tensor(&desk, "unknown", "count", "F128", 1, 16);
    write_one_tensor(&desk, "untrue", "count", "F32", 3, 4);
    write_one_tensor(&desk, "huge", "count", "F32", 1 << 31, 1 << 33);
    write_tensors(desk.path("other"), &tensors(&[("y", &[1, 2], &[15., f64::NAN])])).unwrap();
    for (arguments, message) in [
        ("--inputs short", "tensor `x` is cut short"),
        ("--inputs long", "goes on after its last tensor"),
        ("--inputs headless", "not a whole safetensors file"),
        ("--inputs wrong", "tensor `w` is f32[4]"),
        ("--inputs missing", "tensor `dy` is missing"),
        ("--inputs extra", "tensor `z` is not an input of the graph\n"),
        ("--inputs misspelt", "tensor `W` is not an input of the graph, and tensor `w` is missing"),
        ("--inputs double", "tensor `count` cannot be read: Jumar has no dtype F64"),
        ("--inputs unknown", "tensor `count` cannot be read: unknown variant `F128`"),
        ("--inputs untrue", "tensor `count` cannot be read: f32[3] needs 3 values, not 1"),
        ("--inputs huge", "tensor `count` has 8589934592 bytes, which do not fit in memory"),
        ("--inputs g.jir", "not a whole safetensors file"),
        ("--inputs /dev/zero", "not a regular file"),
        ("--inputs in --expect in", "tensor `count` is not an output"),
        ("--inputs in --expect other", "MISMATCH: element 1 is 0.0, not NaN"),
    ] {
        desk.expect(&format!("run g.jir --output out {arguments}"), 1, &[message]);
        assert_eq!(fs::read_to_string(desk.path("out")).unwrap(), "precious");
    }
}

#[test]
fn every_command_that_fails_leaves_the_old_file() {
    let desk = Desk::new();
    desk.write("out", "precious");
    desk.write("c.jir", "jir 1\n%x = input : f32[2,2,3,3]\n%y = aten.convolution(%x, %x, none)\noutput %y");
    desk.write("m.jir", "jir 1\n%x = input : f32[2]\noutput __metadata__ = %x");
    for (line, message) in [
        ("opt c.jir --soc 910A", "float16"),
        ("explain c.jir --soc 910A", "float16"),
        ("grad c.jir --wrt nonesuch", "nonesuch"),
        ("run m.jir --random-inputs", "keeps for itself"),
        ("selftest --device 1", "no device 1"),
    ] {
        desk.expect(&format!("{line} --output out"), 1, &[message]);
        assert_eq!(fs::read_to_string(desk.path("out")).unwrap(), "precious");
    }
}

#[test]
fn long_work_is_not_begun_if_its_result_cannot_be_written() {
    let desk = Desk::new();
    assert_eq!(desk.expect("run g.jir --inputs in --output nowhere/out", 1, &["nowhere/out: cannot be written"]), "");
    assert_eq!(desk.expect("selftest --output .", 1, &["is a directory"]), "");
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_the_links_to_it() {
    let desk = Desk::new();
    desk.write("out", "");
    fs::set_permissions(desk.path("out"), Permissions::from_mode(0o666)).unwrap();
    symlink("out", desk.path("link")).unwrap();
    desk.expect("opt g.jir --output link", 0, &[]);
    assert!(fs::read_to_string(desk.path("out")).unwrap().starts_with("jir 1"));
    assert_eq!(fs::metadata(desk.path("out")).unwrap().permissions().mode() & 0o777, 0o666);
}

#[test]
fn a_closed_pipe_stops_nothing_and_a_full_disk_is_an_error() {
    let desk = Desk::new();
    for line in ["run g.jir --inputs in --output out", "compile g.jir --json", "ops", "doctor", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = desk.command(line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{line}");
    }
    assert!(desk.path("out").exists());
    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_eq!(desk.command("compile g.jir").stdout(full).output().unwrap().status.code(), Some(1));
}
