//! An Ascend device on the CPU, behind the ACL interface.
