//! Attribute sets.

use jumar_acl::sys::*;

use super::desc::dtype;
use super::{Opaque, list, text};
use crate::catalog::{Attr, Attrs};
use crate::fault::Result;

impl Opaque for aclopAttr {
    type Value = Attrs;
}

pub(super) fn aclopCreateAttr() -> Result<*mut aclopAttr> {
    Ok(aclopAttr::create(Attrs::new()))
}

pub(super) unsafe fn aclopDestroyAttr(attr: *const aclopAttr) -> Result {
    // SAFETY: ACL's contract.
    unsafe { aclopAttr::destroy(attr) }
}

macro_rules! setters {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) => $value:expr;)*) => {$(
        pub(super) unsafe fn $name(attr: *mut aclopAttr, name: *const c_char, $($arg: $ty),*) -> Result {
            // SAFETY: the set is alive, and other pointers come with their lengths, by ACL's contract.
            unsafe { aclopAttr::get_mut(attr)?.insert(text(name)?, $value) };
            Ok(())
        }
    )*};
}

setters! {
    fn aclopSetAttrBool(value: u8) => Attr::Bool(value != 0);
    fn aclopSetAttrInt(value: i64) => Attr::Int(value);
    fn aclopSetAttrFloat(value: f32) => Attr::Float(value);
    fn aclopSetAttrString(value: *const c_char) => Attr::String(text(value)?);
    fn aclopSetAttrDataType(value: aclDataType) => Attr::Type(dtype(value)?);
    fn aclopSetAttrListBool(count: c_int, values: *const u8) =>
        Attr::Bools(list(values, count)?.iter().map(|value| *value != 0).collect());
    fn aclopSetAttrListInt(count: c_int, values: *const i64) => Attr::Ints(list(values, count)?.to_vec());
    fn aclopSetAttrListFloat(count: c_int, values: *const f32) => Attr::Floats(list(values, count)?.to_vec());
    fn aclopSetAttrListListInt(count: c_int, lengths: *const c_int, lists: *const *const i64) => {
        let lists = list(lists, count)?.iter().zip(list(lengths, count)?);
        Attr::IntLists(lists.map(|(&values, &length)| Ok(list(values, length)?.to_vec())).collect::<Result<_>>()?)
    };
    // No modelled op type has an attribute of the last two types, so they only need to show in a trace.
    fn aclopSetAttrListDataType(count: c_int, values: *const aclDataType) =>
        Attr::Ints(list(values, count)?.iter().map(|value| value.0.into()).collect());
    fn aclopSetAttrListString(count: c_int, values: *mut *const c_char) =>
        Attr::String(list(values, count)?.iter().map(|&value| text(value)).collect::<Result<Vec<_>>>()?.join(","));
}
