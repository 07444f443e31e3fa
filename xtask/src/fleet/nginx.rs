//! The balancer. Its settings are read from the operator's page, so the page has what was tested.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{PATIENCE, log, scratch, system, wait_until};
use crate::process::{Running, listen};
use crate::tools::root;

const PROBE_EVERY: Duration = Duration::from_millis(25);
const PAGE: &str = "docs/operating/deploy.md";
/// Each address on the page, the replicas' first.
const PLACES: [&str; 4] = ["10.0.0.1:8000", "10.0.0.2:8000", "10.0.0.3:8000", "127.0.0.1:8080"];

/// One process, so that killing it leaves no worker, and no path outside the scratch folder.
const FRAME: &str = "
daemon off;
master_process off;
pid nginx.pid;
error_log stderr warn;
events {}
http {
    log_format brief '$upstream_addr $request_method $uri $status';
    access_log access.log brief;
    add_header X-Replica $upstream_addr always;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
";

pub(super) struct Nginx {
    pub(super) address: String,
    replicas: [String; 3],
    _process: Running,
}

impl Nginx {
    pub(super) fn start(address: String, replicas: &[String; 3]) -> Result<Self> {
        let page = fs::read_to_string(root().join(PAGE))?;
        let block = page.split_once("```nginx").and_then(|(_, rest)| rest.split_once("```"));
        let mut settings =
            block.with_context(|| format!("{PAGE} has no nginx block"))?.0.to_owned();
        for (place, real) in PLACES.iter().zip(replicas.iter().chain([&address])) {
            ensure!(settings.contains(place), "{PAGE} no longer has {place}");
            settings = settings.replace(place, real);
        }
        let is_ours = |line: &&str| line.contains(" 127.0.0.1:") || line.ends_with('{');
        let mut lines = settings.lines().map(str::trim);
        let stray = lines.find(|line| {
            (line.starts_with("server ") || line.starts_with("listen ")) && !is_ours(line)
        });
        ensure!(stray.is_none(), "{PAGE} has an address that is not on loopback: {stray:?}");
        fs::write(scratch("nginx.conf"), [FRAME, &settings, "}"].concat())?;

        let mut command = system("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(scratch(""));
        let process = listen(command.stderr(log("nginx")?), &address)?;
        Ok(Self { address, replicas: replicas.clone(), _process: process })
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Waits until nginx sends requests to `replica`, and that is ready.
    pub(super) fn wait_for(&self, replica: &str) -> Result<()> {
        let header = format!("X-Replica: {replica}\r\n");
        wait_until(&format!("nginx uses {replica}"), || {
            ready(&self.address).is_ok_and(|answer| {
                answer.contains(&header)
                    && answer.contains(r#""ready":true"#)
                    && !answer.contains(r#""backend":"down""#)
            })
        })
    }

    /// Asks for `/ready` through nginx, as the operator's page says to, until the result is dropped.
    pub(super) fn probe(&self) -> mpsc::Sender<()> {
        let (address, (sender, dropped)) = (self.address.clone(), mpsc::channel());
        std::thread::spawn(move || {
            while dropped.recv_timeout(PROBE_EVERY) == Err(RecvTimeoutError::Timeout) {
                let _ = ready(&address);
            }
        });
        sender
    }

    /// Runs `work`, whose requests must have been spread over all the replicas.
    pub(super) fn expect_all_to_serve(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let start = fs::read_to_string(scratch("access.log"))?.len();
        work()?;
        let lines = fs::read_to_string(scratch("access.log"))?.split_off(start);
        let posts = |replica| lines.matches(&format!("{replica} POST /mcp")).count();
        let posts = self.replicas.each_ref().map(posts);
        println!("POSTs to each replica: {posts:?}");
        ensure!(!posts.contains(&0), "a replica got no request");
        Ok(())
    }
}

/// The whole response to `GET /ready`.
pub(super) fn ready(address: &str) -> Result<String> {
    let (mut socket, mut answer) = (TcpStream::connect(address)?, String::new());
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.write_all(b"GET /ready HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    socket.read_to_string(&mut answer)?;
    Ok(answer)
}
