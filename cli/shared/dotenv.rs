//! Reads `.env` from the working directory. Variables that are already set keep their values.

use std::{fs, path::Path};

use anyhow::{Context, bail};

const FILE: &str = ".env";

pub(crate) fn load() -> anyhow::Result<()> {
    // Python users often give this name to a virtual environment's folder.
    if !Path::new(FILE).is_file() {
        return Ok(());
    }
    let text = fs::read_to_string(FILE).context("cannot read .env")?;
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    match dotenvy::from_read(text.as_bytes()) {
        // The line itself may hold a secret, so only its number is shown.
        Err(dotenvy::Error::LineParse(fragment, _)) => {
            let before = &text[..text.find(fragment.trim()).unwrap_or(0)];
            let line = before.matches('\n').count() + 1;
            bail!("line {line} of .env is not NAME=value; put quotes around a value with spaces")
        }
        loaded => loaded.context("cannot read .env"),
    }
}
