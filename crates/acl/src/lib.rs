//! The C interface of Ascend's ACL, its loader, and safe owners of its handles.
