//! Runs `lake` in a temporary folder that has a copy of the project's `etc/`.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::support::{Cluster, wait_for, wait_until};

/// A working directory, and the address in `BROKER`.
pub(crate) struct Shell {
    folder: TempDir,
    broker: String,
}

/// A command that was started. Dropping it kills the process.
pub(crate) struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    /// With no files and no broker.
    pub(crate) fn empty() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            broker: String::new(),
        }
    }

    pub(crate) fn on(cluster: &Cluster) -> Self {
        let shell = Self {
            broker: cluster.bootstrap().into(),
            ..Self::empty()
        };
        let etc = Path::new(env!("CARGO_MANIFEST_DIR")).join("etc");
        let copied = Command::new("cp")
            .arg("-R")
            .arg(etc)
            .arg(shell.path(""))
            .status();
        assert!(copied.unwrap().success());
        shell
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub(crate) fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(relative), contents).unwrap();
    }

    /// `lake` with these arguments, which spaces set apart.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_lake"));
        command.args(arguments.split_whitespace());
        command
    }

    /// A bash script that finds `lake` on its path, and stops at the first failure.
    pub(crate) fn script(&self, script: &str) -> Command {
        let folder = Path::new(env!("CARGO_BIN_EXE_lake")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let mut command = self.program("bash");
        command
            .env("PATH", path)
            .args(["-euo", "pipefail", "-c", script]);
        command
    }

    pub(crate) fn start(&self, arguments: &str) -> Running {
        Running::new(&mut self.command(arguments), b"")
    }

    pub(crate) fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).wait()
    }

    /// Runs a command with this on its standard input.
    pub(crate) fn feed(&self, arguments: &str, input: impl AsRef<[u8]>) -> Finished {
        Running::new(&mut self.command(arguments), input.as_ref()).wait()
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command
            .current_dir(&self.folder)
            .env_clear()
            .env("BROKER", &self.broker);
        command
    }
}

impl Running {
    pub(crate) fn new(command: &mut Command, input: &[u8]) -> Self {
        let mut stdin: File = tempfile::tempfile().unwrap();
        stdin
            .write_all(input)
            .and_then(|()| stdin.rewind())
            .unwrap();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command
            .stdin(stdin)
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    pub(crate) fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until either output has `text`.
    #[track_caller]
    pub(crate) fn wait_to_say(&self, text: &str) {
        wait_until(text, || (self.stdout() + &self.stderr()).contains(text));
    }

    /// Presses Ctrl-C, and waits for the end.
    pub(crate) fn interrupt(self) -> Finished {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        self.wait()
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Finished {
        Finished {
            status: wait_for("the command to end", || self.child.try_wait().unwrap()),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- a running command said ---\n{}", self.stderr());
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Finished {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// The standard error of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn notes(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stderr
    }

    /// The standard error of a command that must have failed, and not by a panic or a signal.
    #[track_caller]
    pub(crate) fn error(self) -> String {
        assert!(matches!(self.status.code(), Some(1 | 2)), "{self:#?}");
        self.stderr
    }
}
