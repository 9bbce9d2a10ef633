//! The `jumar` command.

fn main() -> std::process::ExitCode {
    jumar::cli::main(std::env::args_os()).into()
}
