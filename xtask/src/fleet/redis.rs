//! A scratch Redis, with a password, and with TLS on a second port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};

use super::{PATIENCE, log, scratch, secret, system};
use crate::process::{Running, listen, read};

/// The certificate that signed the server's.
pub(super) const AUTHORITY: &str = "authority.pem";
const SNAPSHOT: &str = "dump.rdb";

pub(super) struct Redis {
    address: String,
    tls_address: String,
    password: String,
    process: Option<Running>,
}

impl Redis {
    pub(super) fn start(address: String, tls_address: String) -> Result<Self> {
        for purpose in [
            format!("-subj /CN=authority -keyout authority.key -out {AUTHORITY}"),
            format!(
                "-subj /CN=redis -keyout redis.key -out redis.pem -CA {AUTHORITY} -CAkey authority.key \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ),
        ] {
            let common = "req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let arguments = common.split(' ').chain(purpose.split(' '));
            read(system("openssl").args(arguments).current_dir(scratch("")))?;
        }
        let mut redis = Self { address, tls_address, password: secret()?, process: None };
        redis.revive()?;
        Ok(redis)
    }

    pub(super) fn url(&self) -> String {
        format!("redis://:{}@{}", self.password, self.address)
    }

    pub(super) fn tls_url(&self) -> String {
        format!("rediss://:{}@{}", self.password, self.tls_address)
    }

    /// Writes what Redis has now to disk, for it to start from next time.
    pub(super) fn snapshot(&self) -> Result<()> {
        let mut socket = TcpStream::connect(&self.address)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        write!(socket, "AUTH {}\r\nSAVE\r\n", self.password)?;
        let answers = BufReader::new(socket).lines().take(2).collect::<Result<Vec<_>, _>>()?;
        ensure!(answers == ["+OK", "+OK"], "Redis did not save: {answers:?}");
        Ok(())
    }

    pub(super) fn kill(&mut self) {
        self.process = None;
    }

    /// Starts Redis: from the snapshot if one was ever taken, and otherwise empty.
    pub(super) fn revive(&mut self) -> Result<()> {
        let port = |address: &str| address.replace("127.0.0.1:", "");
        let settings = format!(
            "bind 127.0.0.1\nport {}\ntls-port {}\nrequirepass {}\ndbfilename {SNAPSHOT}\nsave \"\"\n\
             tls-cert-file redis.pem\ntls-key-file redis.key\ntls-auth-clients no\n\
             enable-debug-command local\nlogfile redis.log\n",
            port(&self.address),
            port(&self.tls_address),
            self.password,
        );
        fs::write(scratch("redis.conf"), settings)?;
        let mut command = system("redis-server");
        command.arg(scratch("redis.conf")).current_dir(scratch("")).stderr(log("redis")?);
        self.process = Some(listen(&mut command, &self.address)?);
        Ok(())
    }

    pub(super) fn check_no_log_has_the_password(&self) -> Result<()> {
        for file in fs::read_dir(scratch(""))? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "log") {
                let has_it = fs::read_to_string(&path)?.contains(&self.password);
                ensure!(!has_it, "{} has Redis's password", path.display());
            }
        }
        Ok(())
    }
}
