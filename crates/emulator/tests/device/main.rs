//! The emulator as a client of ACL sees it.

mod aclnn;
mod audit;
mod bench;
mod chips;
mod client;
mod commands;
mod devices;
mod foreign;
mod generated;
mod graphs;
mod hccl;
mod hooks;
mod launching;
mod numbers;
mod padding;
mod raw;
mod runtime;
mod selection;
mod task_groups;
