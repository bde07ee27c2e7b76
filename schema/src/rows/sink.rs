//! Where a format's reader puts the values that it finds to fit.

/// One column, taking values of its own type.
///
/// A reader is written once against this trait. Run into [`Discard`] it is the check at produce,
/// and run into a buffer it fills the lake, so the two cannot disagree.
pub(crate) trait Sink {
    fn null(&mut self);
    fn boolean(&mut self, value: bool);
    /// An integer, the bits of an unsigned one, or a time in its column's unit.
    fn int64(&mut self, value: i64);
    /// An integer, the bits of an unsigned one, or a date in days.
    fn int32(&mut self, value: i32);
    fn float(&mut self, value: f32);
    /// A decimal without its point.
    fn decimal(&mut self, value: i128);
    fn double(&mut self, value: impl FnOnce() -> f64);
    /// A binary value, or the UTF-8 of a text.
    fn bytes(&mut self, value: &[u8]);
    /// As `bytes`, for a value that `write` appends to the vector.
    fn bytes_with(&mut self, write: impl FnOnce(&mut Vec<u8>));

    /// A struct's field by its position in the reader's own columns, which takes at most one value before `end_struct`.
    fn field(&mut self, position: usize) -> &mut Self;
    /// Ends a struct. The fields that took no value are null.
    fn end_struct(&mut self);
    /// A list's next element, or the value of a map's next entry.
    fn element(&mut self) -> &mut Self;
    /// The key of a map's next entry.
    fn key(&mut self) -> &mut Self;
    /// Ends a list or a map.
    fn end_collection(&mut self);
}

/// The sink that keeps nothing.
pub(crate) struct Discard;

impl Sink for Discard {
    fn null(&mut self) {}
    fn boolean(&mut self, _: bool) {}
    fn int64(&mut self, _: i64) {}
    fn int32(&mut self, _: i32) {}
    fn float(&mut self, _: f32) {}
    fn decimal(&mut self, _: i128) {}
    fn double(&mut self, _: impl FnOnce() -> f64) {}
    fn bytes(&mut self, _: &[u8]) {}
    fn bytes_with(&mut self, _: impl FnOnce(&mut Vec<u8>)) {}
    fn end_struct(&mut self) {}
    fn end_collection(&mut self) {}

    fn field(&mut self, _: usize) -> &mut Self {
        self
    }

    fn element(&mut self) -> &mut Self {
        self
    }

    fn key(&mut self) -> &mut Self {
        self
    }
}
