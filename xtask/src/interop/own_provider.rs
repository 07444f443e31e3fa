//! Logins at servers of the Python SDK that are their own identity provider.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{MCP, Report, python};
use crate::process::{Running, read, serve_http};
use crate::tools::{self, root};

const LAST_OF_VERSION_1: &str = "1.30.0";
const BROWSER: &str =
    "import sys, urllib.request as web; web.build_opener(web.ProxyHandler({})).open(sys.argv[1])";

pub(super) fn check(report: &mut Report<'_>, programs: &Path) {
    for release in [LAST_OF_VERSION_1, MCP] {
        report.case(
            &format!("our client, python {release} as its own provider: login, refresh"),
            || {
                let (_server, url) = serve(release)?;
                let tokens = tools::scratch("own-provider-tokens.json");
                let _ = std::fs::remove_file(&tokens);
                let mut client = Command::new(programs.join("oauth-client"));
                let seen = read(client.arg(url).arg(tokens).args(["list", "expire", "list"]))?;
                let expected =
                    ["No notes yet. Logins: 1", "Expired. Logins: 1", "No notes yet. Logins: 1"];
                ensure!(seen.lines().eq(expected), "saw {seen:?}");
                Ok(())
            },
        );
        report
            .case(&format!("cli, python {release} as its own provider: two users, logout"), || {
                two_users(release, programs)
            });
    }
}

fn serve(release: &str) -> Result<(Running, String)> {
    let mut server = Command::new(python(release)?);
    let (server, origin) =
        serve_http(server.arg(root().join("tests/interop/python/own_provider.py")))?;
    Ok((server, format!("{origin}/mcp")))
}

fn two_users(release: &str, programs: &Path) -> Result<()> {
    let (_server, url) = serve(release)?;
    let homes = tools::scratch("own-provider-homes");
    let _ = std::fs::remove_dir_all(&homes);
    let compere = |user: &str, words: &[&str]| {
        let mut command = Command::new(programs.join("compere"));
        command.env("XDG_CONFIG_HOME", homes.join(user)).args(words).arg(&url);
        command
    };
    for user in ["first", "second"] {
        let mut login = compere(user, &["list", "--login", "print", "--login-timeout", "30"]);
        let mut login = Running(login.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?);
        let mut said = BufReader::new(login.0.stderr.take().context("no stderr")?).lines();
        let page = said.nth(1).context("it printed no page to open")??;
        read(Command::new(python(release)?).args(["-c", BROWSER, &page]))?;
        ensure!(login.0.wait()?.success(), "the login failed: {:?}", said.next());
    }
    let live_logins = || read(&mut compere("second", &["call", "live_logins", "--login", "never"]));
    ensure!(live_logins()? == "2", "the provider does not have both logins");
    read(&mut compere("first", &["logout"]))?;
    ensure!(live_logins()? == "1", "logging out did not revoke just one login");
    ensure!(
        read(&mut compere("first", &["list", "--login", "never"])).is_err(),
        "a token was kept"
    );
    Ok(())
}
