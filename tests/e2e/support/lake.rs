//! `lake broker` as a child process, with a temporary folder as its working directory.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Cluster, wait_for};

const BANNER_FILE: &str = "broker.out";
const LOG_FILE: &str = "broker.log";

/// A broker process. Dropping it kills the process, and prints its log if the test is failing.
///
/// ```ignore
/// let mut lake = Lake::new().schema("orders.json", SCHEMA).flag("--default-partitions", "3").started();
/// lake.cluster().connect().append("orders", 0, &["{}"]);
/// lake.kill();
/// lake.start(); // The same folder and the same port.
/// ```
pub(crate) struct Lake {
    folder: TempDir,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    address: String,
    process: Option<Child>,
}

impl Lake {
    /// A broker with default settings and no schemas, not yet started.
    pub(crate) fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            flags: Vec::new(),
            variables: engine_variables()
                .chain([("HTTP_LISTENER_URL".into(), "tcp://127.0.0.1:0".into())])
                .collect(),
            address: "127.0.0.1:0".into(),
            process: None,
        }
    }

    /// Adds a file to the default schema folder.
    pub(crate) fn schema(self, file_name: &str, contents: &str) -> Self {
        self.write(Path::new("etc/schema").join(file_name), contents);
        self
    }

    /// Adds a flag of `lake broker`.
    pub(crate) fn flag(mut self, name: &str, value: &str) -> Self {
        self.flags.extend([name.into(), value.into()]);
        self
    }

    /// Sets an environment variable. The process inherits none.
    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Starts the broker, at the end of a chain of settings.
    pub(crate) fn started(mut self) -> Self {
        self.start();
        self
    }

    /// Starts the broker, on the port that it had before, and waits until it serves.
    pub(crate) fn start(&mut self) {
        if let Err(status) = self.try_start() {
            panic!("the broker did not start: {status}");
        }
    }

    /// Starts the broker, or gives the status with which it refused to.
    pub(crate) fn try_start(&mut self) -> Result<(), ExitStatus> {
        assert!(self.process.is_none(), "the broker is already running");
        let banner = self.path(BANNER_FILE);
        let mut log = File::options();
        let child = self
            .command()
            .args(["broker", "--listener-url"])
            .arg(format!("tcp://{}", self.address))
            .args(&self.flags)
            .stdin(Stdio::null())
            .stdout(File::create(&banner).unwrap())
            .stderr(
                log.create(true)
                    .append(true)
                    .open(self.path(LOG_FILE))
                    .unwrap(),
            )
            .spawn()
            .unwrap();
        let process = self.process.insert(child);
        let outcome = wait_for("the broker to listen", || {
            match listening_address(&fs::read_to_string(&banner).unwrap()) {
                Some(address) => Some(Ok(address)),
                None => process.try_wait().unwrap().map(Err),
            }
        });
        self.address = outcome.inspect_err(|_| self.process = None)?;
        Ok(())
    }

    /// Ends the broker as `kill -9` does.
    pub(crate) fn kill(&mut self) {
        let mut process = self.process.take().expect("the broker is not running");
        process.kill().unwrap();
        process.wait().unwrap();
    }

    /// Sends SIGTERM and waits for the broker to exit.
    pub(crate) fn terminate(&mut self) -> ExitStatus {
        let process = self.process.as_ref().expect("the broker is not running");
        kill_process(Pid::from_child(process), Signal::TERM).unwrap();
        self.wait_for_exit()
    }

    /// Waits for the broker to exit by itself.
    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        let process = self.process.as_mut().expect("the broker is not running");
        let status = wait_for("the broker to exit", || process.try_wait().unwrap());
        self.process = None;
        status
    }

    /// The running broker's process id.
    pub(crate) fn pid(&self) -> u32 {
        self.process
            .as_ref()
            .expect("the broker is not running")
            .id()
    }

    /// Where it listens, as `host:port`.
    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// The handle through which clients are made. It stays valid across restarts.
    pub(crate) fn cluster(&self) -> Cluster {
        Cluster::at(&self.address)
    }

    /// The `lake` command, run in the broker's folder with its variables and `BROKER` set.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lake"));
        command
            .current_dir(&self.folder)
            .env_clear()
            .env("BROKER", &self.address)
            .envs(self.variables.iter().cloned());
        command
    }

    /// A path inside the broker's working directory, such as `lake/orders` or `data`.
    pub(crate) fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes a file inside the broker's working directory.
    pub(crate) fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// The status and the body of a path of the HTTP port.
    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        let banner = self.banner();
        let (_, address) = banner.split_once("http://").unwrap();
        let address = address.lines().next().unwrap();
        let mut socket = TcpStream::connect(address).unwrap();
        let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
        socket.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.into())
    }

    /// The value of a metric, named with its labels and without `lake_`.
    pub(crate) fn metric(&self, name: &str) -> f64 {
        let (page, start) = (self.get("/metrics").1, format!("lake_{name} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&start));
        value
            .unwrap_or_else(|| panic!("no {name} in {page}"))
            .parse()
            .unwrap()
    }

    /// The standard output of the latest start.
    pub(crate) fn banner(&self) -> String {
        fs::read_to_string(self.path(BANNER_FILE)).unwrap()
    }

    /// The standard error of every start so far.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.path(LOG_FILE)).unwrap_or_default()
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        if self.process.is_some() {
            self.kill();
        }
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("--- the broker's log ---\n{log}");
        } else {
            assert!(!log.contains("panicked at"), "the broker panicked:\n{log}");
        }
    }
}

/// `LAKE_TEST_ENGINE` and `LAKE_TEST_SEGMENT_STORE` put every broker on a shared store, each with
/// a number of its own in place of `{}`. `LAKE_TEST_AWS_*` lead them to it.
fn engine_variables() -> impl Iterator<Item = (String, String)> {
    static BROKERS: AtomicUsize = AtomicUsize::new(0);
    let number = BROKERS.fetch_add(1, Ordering::Relaxed).to_string();
    std::env::vars().filter_map(
        move |(name, value)| match name.strip_prefix("LAKE_TEST_")? {
            "ENGINE" => Some(("STORAGE_ENGINE".into(), value.replace("{}", &number))),
            name => (name == "SEGMENT_STORE" || name.starts_with("AWS_"))
                .then(|| (name.into(), value.replace("{}", &number))),
        },
    )
}

fn listening_address(banner: &str) -> Option<String> {
    banner.split_inclusive('\n').find_map(|line| {
        let url = line.strip_suffix('\n')?.strip_prefix("listening")?;
        Some(url.trim().strip_prefix("tcp://")?.to_owned())
    })
}
