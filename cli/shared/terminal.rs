//! Text for people. Whatever came from a record or a broker is made harmless on the way.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Seek, Write};
use std::os::fd::AsFd;

/// Writes a line of progress, a warning or an error to standard error.
pub(crate) fn note(message: impl Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.split('\n').map(printable).collect();
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n  "));
}

/// `text` with escapes in place of the characters that drive a terminal or reorder a line.
pub(crate) fn printable(text: &str) -> String {
    escape(text, |character| character.escape_default().to_string())
}

/// Writes JSON to standard output: exactly, unless that is a terminal. JSON has no raw escape
/// character, but it may have DEL and the 8-bit controls, and a terminal gets those as `\u` escapes.
pub(crate) fn write_json(json: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if stdout.is_terminal() {
        let escaped = escape(
            &String::from_utf8_lossy(json),
            |character| match character {
                '\n' | '\t' => character.to_string(),
                _ => format!("\\u{:04x}", u32::from(character)),
            },
        );
        stdout.write_all(escaped.as_bytes())?;
    } else {
        stdout.write_all(json)?;
    }
    stdout.flush()
}

/// Whether standard output is neither a terminal nor a pipe.
pub(crate) fn output_is_a_file() -> bool {
    let output = io::stdout().as_fd().try_clone_to_owned().map(File::from);
    output.is_ok_and(|mut file| !file.is_terminal() && file.stream_position().is_ok())
}

/// Shows the client library's warnings, such as records that retention took before they were read.
pub(crate) fn show_warnings() {
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    let plain = subscriber
        .without_time()
        .with_target(false)
        .with_ansi(false);
    let _ = plain.with_writer(io::stderr).try_init();
}

/// Whether the reader of standard output has gone, as `head` does.
pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<io::Error>();
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

fn escape(text: &str, escaped: impl Fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown += &escaped(character);
        } else {
            shown.push(character);
        }
    }
    shown
}
