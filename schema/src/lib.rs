//! Topic schemas for lake: loading, validation and Arrow columns.
