//! `lake user`.

use std::io::{self, Read};

use anyhow::{Context, ensure};

use crate::shared::connect::BrokerArgs;
use crate::shared::listing::{ListingArgs, Page, joined};
use crate::shared::terminal::note;

const MAX_PASSWORD_BYTES: usize = 1024;

/// List and delete users, and set their passwords
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lake user set ana
  lake user set ana --password-stdin < password.txt
  lake user list")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the users who have a password
    #[command(after_help = "Examples:\n  lake user list --json")]
    List(ListingArgs),
    /// Create a user or change its password, and print the new random one
    #[command(
        after_help = "Examples:\n  lake user set ana\n  lake user set ana --password-stdin < password.txt"
    )]
    Set {
        /// The user
        name: String,
        /// Take the password from standard input instead
        #[arg(long)]
        password_stdin: bool,
    },
    /// Delete a user; its ACLs stay
    #[command(after_help = "Examples:\n  lake user delete ana")]
    Delete {
        /// The user
        name: String,
    },
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let client = self.broker.connect().await?;
        match self.command {
            Command::List(listing) => {
                let users = client.users().await?;
                listing.print(&users, |page| {
                    if users.is_empty() {
                        note("there are no users");
                    }
                    let rows = users
                        .iter()
                        .map(|user| [user.name.clone(), joined(&user.mechanisms)]);
                    page.table(["USER", "MECHANISMS"], rows);
                })?;
            }
            Command::Set {
                name,
                password_stdin,
            } => {
                let password = match password_stdin {
                    true => read_password()?,
                    false => lake_wire::scram::random_text(),
                };
                anyhow::ensure!(
                    !name.starts_with("User:"),
                    "give the name without User:, which only ACLs take"
                );
                client.set_password(&name, &password).await?;
                note(format_args!("set the password of {name}"));
                if !password_stdin {
                    Page::default().line(password).print()?;
                }
            }
            Command::Delete { name } => {
                client.delete_user(&name).await?;
                note(format_args!("deleted {name}"));
            }
        }
        Ok(())
    }
}

fn read_password() -> anyhow::Result<String> {
    let input = io::stdin().take(2 * MAX_PASSWORD_BYTES as u64);
    let input = io::read_to_string(input).context("cannot read the password")?;
    let password = input
        .trim_start_matches('\u{feff}')
        .trim_matches(['\r', '\n']);
    ensure!(
        (1..=MAX_PASSWORD_BYTES).contains(&password.len()) && !password.contains(char::is_control),
        "the password must be one line of 1 to 1,024 bytes"
    );
    Ok(password.into())
}
