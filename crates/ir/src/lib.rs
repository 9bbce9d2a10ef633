//! Jumar's graph, its operators and its text form.
