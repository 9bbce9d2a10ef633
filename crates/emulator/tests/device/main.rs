//! The emulator as a client of ACL sees it.

mod audit;
mod bench;
mod chips;
mod commands;
mod foreign;
mod hooks;
mod launching;
mod numbers;
mod padding;
mod raw;
mod runtime;
mod selection;
