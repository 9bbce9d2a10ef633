//! Has a C++ compiler compare every declaration with the vendor's headers.

use std::io::Write;
use std::process::{Command, Stdio};

macro_rules! signatures {
    ($($group:ident { $(fn $name:ident($($arg:ident: $ty:ty),*) -> $ret:ty;)* })*) => {
        const SIGNATURES: &[(&str, &[&str], &str)] = &[$($((stringify!($name), &[$(stringify!($ty)),*], stringify!($ret)),)*)*];
    };
}

jumar_acl::with_functions!(signatures);

macro_rules! sizes {
    ($($name:ident)*) => { [$((stringify!($name), size_of::<jumar_acl::sys::$name>())),*] };
}

fn c_type(rust: &str) -> String {
    let rust = rust.replace(char::is_whitespace, "");
    match (rust.strip_prefix("*const"), rust.strip_prefix("*mut")) {
        (Some(target), _) => format!("{} const*", c_type(target)),
        (_, Some(target)) => format!("{}*", c_type(target)),
        _ => match rust.as_str() {
            "()" => "void".into(),
            "usize" => "size_t".into(),
            "f32" => "float".into(),
            "i32" | "i64" => format!("int{}_t", &rust[1..]),
            "u8" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
            _ => rust.trim_start_matches("c_").into(),
        },
    }
}

#[test]
#[ignore = "needs c++ and the vendor's headers: set JUMAR_ACL_HEADERS to torch_npu/include/third_party/acl/inc"]
fn declarations_equal_the_vendors_headers() {
    let headers = std::env::var_os("JUMAR_ACL_HEADERS").expect("JUMAR_ACL_HEADERS is not set");
    let mut source = "#include <type_traits>\n#include <acl/acl.h>\n#include <acl/acl_op_compiler.h>\n".to_owned();
    source += "#include <third_party/hccl/inc/hccl/hccl.h>\n";
    for (name, arguments, result) in SIGNATURES {
        let arguments: Vec<_> = arguments.iter().map(|argument| c_type(argument)).collect();
        source += &format!(
            "static_assert(std::is_same_v<decltype({name}), {}({})>);\n",
            c_type(result),
            arguments.join(", ")
        );
    }
    for (name, value) in jumar_acl::sys::CONSTANTS {
        source += &format!("static_assert({name} == {value} && sizeof({name}) == sizeof(int));\n");
    }
    for (name, size) in sizes!(aclrtPhysicalMemProp aclrtPtrAttributes aclrtUuid HcclRootInfo HcclSendRecvItem) {
        source += &format!("static_assert(sizeof({name}) == {size});\n");
    }
    let mut compiler = Command::new("c++")
        .args(["-std=c++17", "-fsyntax-only", "-w", "-x", "c++", "-", "-I"])
        .arg(&headers)
        .arg("-I")
        .arg(std::path::Path::new(&headers).join("../../.."))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "the compiler's messages name what differs");
}
