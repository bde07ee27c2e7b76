//! Tables for people, and the same data as JSON.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{Table, presets};
use serde::Serialize;

use super::terminal::{self, printable};

#[derive(clap::Args)]
pub(crate) struct ListingArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl ListingArgs {
    /// Prints `data` as JSON, or as `describe` lays it out.
    pub(crate) fn print<T: Serialize>(
        &self,
        data: &T,
        describe: impl FnOnce(&mut Page),
    ) -> anyhow::Result<()> {
        if self.json {
            return print_json(data);
        }
        let mut page = Page::default();
        describe(&mut page);
        Ok(page.print()?)
    }
}

pub(crate) fn print_json(data: &impl Serialize) -> anyhow::Result<()> {
    let mut json = serde_json::to_vec_pretty(data)?;
    json.push(b'\n');
    Ok(terminal::write_json(&json)?)
}

/// Paragraphs and tables for standard output. Nothing put on it can drive the terminal.
#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    pub(crate) fn line(&mut self, line: impl Display) -> &mut Self {
        self.0 += &printable(&line.to_string());
        self.0.push('\n');
        self
    }

    /// Leaves a blank line, unless nothing is above it.
    pub(crate) fn gap(&mut self) -> &mut Self {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
        self
    }

    /// Adds a table after a gap, unless it has no rows.
    pub(crate) fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.table_with_remarks(header, rows.into_iter().map(|row| (row, None)));
    }

    /// Like [`table`](Self::table), with any remark on a line of its own under its row.
    pub(crate) fn table_with_remarks<'a, const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = ([String; N], Option<&'a str>)>,
    ) {
        let (mut table, mut remarks) = (Table::new(), vec![None]);
        table.load_style(presets::NOTHING).set_header(header);
        for (row, remark) in rows {
            table.add_row(row.map(|cell| printable(&cell)));
            remarks.push(remark);
        }
        if table.is_empty() {
            return;
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        self.gap();
        for (line, remark) in table.lines().zip(remarks) {
            self.line(line.trim_end());
            if let Some(remark) = remark {
                self.line(format_args!("  {remark}"));
            }
        }
    }

    pub(crate) fn print(&self) -> io::Result<()> {
        io::stdout().write_all(self.0.as_bytes())
    }
}

/// A value, or a dash for none.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// Items with commas between them.
pub(crate) fn joined(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// Such as `1 record` or `1,200 records`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        indicatif::HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}
