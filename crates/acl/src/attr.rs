//! An operator's attributes.

use crate::error::{c_count, c_string, call};
use crate::sys::{Table, aclopAttr};
use crate::{DataType, Result};

/// The boolean attribute that every [`Op`](crate::Op) carries, which asks the emulator to tolerate nothing.
///
/// CANN ignores attributes that it does not know. Being part of the command, it leaves other clients in the process
/// as they were.
pub const STRICT_ATTR: &str = "_jumar_strict";

/// The value of an attribute. The variant must be the type in the operator's prototype.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum AttrValue<'a> {
    /// `Bool`.
    Bool(bool),
    /// `Int`.
    Int(i64),
    /// `Float`.
    Float(f32),
    /// `String`.
    String(&'a str),
    /// `Type`.
    DataType(DataType),
    /// `ListBool`.
    Bools(&'a [bool]),
    /// `ListInt`.
    Ints(&'a [i64]),
    /// `ListFloat`.
    Floats(&'a [f32]),
}

impl AttrValue<'_> {
    /// # Safety
    /// `attr` must be a live object of `table`.
    pub(crate) unsafe fn set(self, table: &Table, attr: *mut aclopAttr, name: &str) -> Result<()> {
        const CALL: &str = "aclopSetAttr";
        let name = c_string(CALL, name)?;
        let name = name.as_ptr();
        // SAFETY: every pointer comes with its own length, and ACL copies what it points at.
        unsafe {
            match self {
                Self::Bool(value) => call!(table, aclopSetAttrBool(attr, name, value.into())),
                Self::Int(value) => call!(table, aclopSetAttrInt(attr, name, value)),
                Self::Float(value) => call!(table, aclopSetAttrFloat(attr, name, value)),
                Self::DataType(value) => call!(table, aclopSetAttrDataType(attr, name, value)),
                Self::String(value) => {
                    let value = c_string(CALL, value)?;
                    call!(table, aclopSetAttrString(attr, name, value.as_ptr()))
                }
                Self::Bools(list) => {
                    call!(table, aclopSetAttrListBool(attr, name, c_count(CALL, list)?, list.as_ptr().cast()))
                }
                Self::Ints(list) => call!(table, aclopSetAttrListInt(attr, name, c_count(CALL, list)?, list.as_ptr())),
                Self::Floats(list) => {
                    call!(table, aclopSetAttrListFloat(attr, name, c_count(CALL, list)?, list.as_ptr()))
                }
            }
        }
    }
}
