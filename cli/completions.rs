//! `lake completions`.

use std::io::Write;

use clap::CommandFactory;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(lake completions bash)
  lake completions zsh > ~/.zfunc/_lake
  lake completions fish > ~/.config/fish/completions/lake.fish")]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        // Not straight to standard output: the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "lake", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
