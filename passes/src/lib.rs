//! The passes that turn a Jumar graph into a program for one Ascend chip.
