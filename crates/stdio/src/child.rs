//! A running child: its pipes, its stderr, and the end of its process tree.

use std::collections::VecDeque;
use std::io;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_transport::__private::lock;
use compere_transport::{Duplex, Error, Frame, Lines};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

/// How long a child has for each step of its end.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long its pipes may stay open after it has died, held by a grandchild.
const LINGER: Duration = Duration::from_millis(500);
const STDERR_TAIL: usize = 4096;

static IS_HURRIED: AtomicBool = AtomicBool::new(false);

/// Makes all the steps of each child's end fit in two seconds from now on. That is how long hosts
/// leave this process between SIGTERM and SIGKILL, after which its children would be orphans.
pub fn hurry() {
    IS_HURRIED.store(true, Ordering::Relaxed);
}

/// How long a child has after its stdin is closed, and after SIGTERM.
fn steps() -> [Duration; 2] {
    if IS_HURRIED.load(Ordering::Relaxed) {
        [1400, 400].map(Duration::from_millis)
    } else {
        [PATIENCE; 2]
    }
}

pub(crate) struct Child {
    lines: Lines<ChildStdout, ChildStdin>,
    stop: Arc<Notify>,
    /// Set, to an [`Error::Exited`], once the tree has ended.
    ended: watch::Receiver<Option<Error>>,
}

impl Child {
    pub(crate) fn spawn(original: &mut tokio::process::Command) -> io::Result<Self> {
        // The wrapper must own the command, which is given back for the next start.
        let mut command =
            CommandWrap::from(std::mem::replace(original, tokio::process::Command::new("")));
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        {
            use process_wrap::tokio::{CreationFlags, JobObject, KillOnDrop};
            const CREATE_NO_WINDOW: u32 = 0x0800_0000;

            // With `KillOnDrop`, Windows ends the job when its handle closes, as it does in a crash.
            command.wrap(JobObject).wrap(KillOnDrop).wrap(CreationFlags(CREATE_NO_WINDOW));
        }
        let spawned = command.spawn();
        *original = command.into_command();
        let mut tree = Tree(spawned?);
        let pipes = (tree.0.stdin().take(), tree.0.stdout().take(), tree.0.stderr().take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("its standard streams are not pipes"));
        };

        let pid = tree.0.id();
        let stop = Arc::new(Notify::new());
        let (report, ended) = watch::channel(None);
        let stopped = stop.clone();
        tokio::spawn(async move {
            let tail = Arc::new(Mutex::new(VecDeque::new()));
            let mut drain = tokio::spawn(drain(pid, stderr, tail.clone()));
            let status = tree.supervise(&stopped).await;
            let _ = timeout(LINGER, &mut drain).await;
            drain.abort();
            let stderr = String::from_utf8_lossy(lock(&tail).make_contiguous())
                .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "");
            report.send_replace(Some(match status {
                Ok(status) => Error::Exited { status, stderr: stderr.trim_end().to_owned() },
                Err(error) => error.into(),
            }));
        });
        Ok(Self { lines: Lines::new(stdout, stdin), stop, ended })
    }

    async fn end(&self) -> Option<Error> {
        self.ended.clone().wait_for(Option::is_some).await.ok()?.clone()
    }
}

impl Duplex for Child {
    async fn send(&self, messages: &[String]) -> Result<(), Error> {
        self.lines.send(messages).await
    }

    async fn receive(&self, limit: usize) -> Result<Option<Frame>, Error> {
        let dead = async {
            self.end().await;
            tokio::time::sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            frame = self.lines.receive(limit) => if let Ok(Some(_)) = frame {
                return frame;
            },
            () = dead => {}
        }
        timeout(PATIENCE, self.end()).await.ok().flatten().map_or(Ok(None), Err)
    }

    async fn close(&self) {
        self.lines.close().await;
        self.stop.notify_one();
        self.end().await;
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop.notify_one();
    }
}

/// A child and its descendants. Dropping it, as a runtime that shuts down does, kills them.
struct Tree(Box<dyn ChildWrapper>);

impl Tree {
    /// Waits for the child to end, or ends it once `stop` is signalled.
    async fn supervise(mut self, stop: &Notify) -> io::Result<ExitStatus> {
        tokio::select! {
            status = self.leader() => return status,
            () = stop.notified() => {}
        }
        if let Ok(status) = timeout(steps()[0], self.leader()).await {
            return status;
        }
        #[cfg(unix)]
        if self.0.signal(rustix::process::Signal::TERM.as_raw()).is_ok()
            && let Ok(status) = timeout(steps()[1], self.leader()).await
        {
            return status;
        }
        self.0.start_kill()?;
        timeout(PATIENCE, self.leader()).await?
    }

    /// Waits for the child alone: the wrapper's own `wait` would wait for orphans too.
    async fn leader(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // This fails when nothing is left to kill.
        let _ = self.0.start_kill();
    }
}

/// Reads stderr for as long as the child lives, since a full pipe would freeze it.
async fn drain(pid: Option<u32>, mut stderr: ChildStderr, tail: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = vec![0; STDERR_TAIL];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        for line in String::from_utf8_lossy(&chunk[..length]).lines() {
            tracing::info!(target: "compere_stdio::stderr", pid, "{}", line.escape_debug());
        }
        let mut tail = lock(&tail);
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(STDERR_TAIL);
        tail.drain(..excess);
    }
}
