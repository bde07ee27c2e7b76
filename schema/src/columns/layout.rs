//! The bounds on the columns that one schema gives, in every format.

use super::{Column, ColumnType};

/// The most columns, nested ones included, that a key or a value may have.
const MAX_COLUMNS: usize = 10_000;
/// Each enum column holds all the names of its type.
const MAX_ENUM_NAMES: usize = 200_000;

/// Deeper values are JSON text. A list or a map counts twice, as it does in Parquet's schema.
pub const MAX_COLUMN_DEPTH: usize = 32;

/// The state of one descent from a schema to its columns.
#[derive(Default)]
pub struct Layout {
    columns: usize,
    enum_names: usize,
    /// The named types that the descent is inside of.
    open: Vec<usize>,
}

impl Layout {
    pub fn count_column(&mut self) -> Result<(), String> {
        self.columns += 1;
        if self.columns > MAX_COLUMNS {
            return Err(format!(
                "the schema gives more than {MAX_COLUMNS} columns, nested ones included"
            ));
        }
        Ok(())
    }

    pub fn count_enum_names(&mut self, count: usize) -> Result<(), String> {
        self.enum_names += count;
        match self.enum_names > MAX_ENUM_NAMES {
            true => Err(format!(
                "its enum columns have more than {MAX_ENUM_NAMES} names in all"
            )),
            false => Ok(()),
        }
    }

    /// The column of the record type `id`: a struct of its `fields`, or JSON text where it is
    /// inside itself or too deep, or has no fields and is not a whole `row`.
    pub fn record(
        &mut self,
        id: usize,
        depth: usize,
        row: bool,
        fields: impl FnOnce(&mut Self) -> Result<Vec<Column>, String>,
    ) -> Result<ColumnType, String> {
        if depth >= MAX_COLUMN_DEPTH || self.open.contains(&id) {
            return Ok(ColumnType::Json);
        }
        self.open.push(id);
        let columns = fields(self)?;
        self.open.pop();
        Ok(match columns.is_empty() && !(row && depth == 0) {
            true => ColumnType::Json,
            false => ColumnType::Struct(columns),
        })
    }
}
