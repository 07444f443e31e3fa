//! The `compere` command: call, examine and bridge MCP servers from a shell.

mod arguments;
mod bridge;
mod cli;
mod doctor;
mod failure;
mod install;
mod list;
mod new;
mod questions;
mod requests;
mod target;
mod terminal;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::{CommandFactory, Parser};
use serde_json::json;

use crate::cli::{Cli, Command};
use crate::failure::{Failure, Outcome};
use crate::terminal::Out;

/// What shells report for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    let Cli { command, json, verbose } = Cli::parse();
    terminal::log_to_stderr(verbose || matches!(command, Command::Bridge(_)));
    let out = Out { is_json: json };
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => return Failure::usage(format!("Cannot start: {error}")).report(out),
    };
    let stops_by_itself = matches!(&command, Command::Bridge(bridge) if bridge.http.is_some());
    let status = runtime.block_on(async {
        tokio::select! {
            outcome = run(command, out) => outcome.map_or_else(|it| it.report(out), |()| ExitCode::SUCCESS),
            Ok(()) = tokio::signal::ctrl_c(), if !stops_by_itself => ExitCode::from(INTERRUPTED),
        }
    });
    // This ends any child. It must not wait for a read of stdin, which may never return.
    runtime.shutdown_timeout(Duration::from_millis(250));
    status
}

async fn run(command: Command, out: Out) -> Outcome {
    match command {
        Command::List(list) => list.run(out).await,
        Command::Call(call) => call.run(out).await,
        Command::Read(read) => read.run(out).await,
        Command::Prompt(prompt) => prompt.run(out).await,
        Command::Listen(listen) => listen.run(out).await,
        Command::Doctor(doctor) => doctor.run(out).await,
        Command::Bridge(bridge) => bridge.run().await,
        Command::New(new) => new.run(out),
        Command::Install(install) => install.run(out),
        Command::Keygen => {
            let key = BASE64_URL_SAFE_NO_PAD.encode(compere_seal::random::<32>());
            out.show(&json!({ "key": key }), &key)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "compere", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}
