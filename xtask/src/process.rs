//! Runs programs, and ends the servers that it starts.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

const PATIENCE: Duration = Duration::from_secs(90);
const TICK: Duration = Duration::from_millis(10);

/// Runs `command` in the foreground, and fails if it does.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status =
        command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{:?} failed: {status}", command.get_program());
    Ok(())
}

/// Runs `command` to its end, which must come in time, and gives all that it wrote.
pub(crate) fn capture(command: &mut Command) -> Result<Output> {
    let command = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = Running(
        command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?,
    );
    let (stdout, stderr) = (gather(child.0.stdout.take()), gather(child.0.stderr.take()));
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(status) = child.0.try_wait()? {
            let (stdout, stderr) =
                (stdout.join().unwrap_or_default(), stderr.join().unwrap_or_default());
            return Ok(Output { status, stdout, stderr });
        }
        std::thread::sleep(TICK);
    }
    bail!("{:?} did not end in {PATIENCE:?}", command.get_program())
}

/// What `command` prints, if it succeeds.
pub(crate) fn read(command: &mut Command) -> Result<String> {
    let output = capture(command)?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{:?} failed: {}\n{stderr}",
        command.get_program(),
        output.status
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn gather(pipe: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<Vec<u8>> {
    std::thread::spawn(|| {
        let mut bytes = Vec::new();
        pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
        bytes
    })
}

/// A child that is killed when this is dropped.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    /// Sends SIGTERM, after which the child must end well, and before it would cut its calls short.
    pub(crate) fn terminate(mut self) -> Result<()> {
        // The shell's own `kill`, since not every system has the program.
        run(Command::new("sh").args(["-c", r#"kill -TERM "$0""#, &self.0.id().to_string()]))?;
        let deadline = Instant::now() + Duration::from_secs(20);
        loop {
            if let Some(status) = self.0.try_wait()? {
                ensure!(status.success(), "SIGTERM ended it with {status}");
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "SIGTERM did not end it in time");
            std::thread::sleep(TICK);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A free address on loopback.
pub(crate) fn free_address() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}

/// Starts a server, and waits until it listens at `address`.
pub(crate) fn listen(command: &mut Command, address: &str) -> Result<Running> {
    let command = command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut server = Running(
        command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?,
    );
    let deadline = Instant::now() + PATIENCE;
    while TcpStream::connect(address).is_err() {
        let is_alive = server.0.try_wait()?.is_none();
        ensure!(
            is_alive && Instant::now() < deadline,
            "{:?} did not listen at {address}",
            command.get_program()
        );
        std::thread::sleep(TICK);
    }
    Ok(server)
}

/// Starts a server that takes `--http ADDR`, and gives its origin.
pub(crate) fn serve_http(command: &mut Command) -> Result<(Running, String)> {
    let address = free_address()?;
    Ok((listen(command.args(["--http", &address]), &address)?, format!("http://{address}")))
}
