//! Prints `ops.txt`: each op, its overloads and its parameters. It is built as an example of the release.

fn main() {
    for op in jumar::ir::Op::all() {
        let overloads: Vec<_> = op.overloads().map(|name| name.replacen(op.name(), "", 1)).collect();
        let params: Vec<_> = op.params().iter().map(|param| param.name).collect();
        println!("{op}|{}|{}", overloads.join(" "), params.join(" "));
    }
}
