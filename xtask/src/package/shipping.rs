//! Ships the project that `compere new` makes, as `docs/operating/shipping.md` says to, and uses each
//! package from its file, as someone with no Rust would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{free_address, listen, read, run};
use crate::tools::{self, Npm, cargo, scratch};

const CARGO_DIST: &str = "cargo-dist@0.34.0";
const PYTHON_TOOLS: [&str; 2] = ["maturin==1.17.3", "uv==0.12.21"];
const MCPB: &str = "tests/shipping";
const REGISTRY_NAME: &str = "io.github.example/made";
const REPOSITORY: &str = "https://github.com/example/made";

struct Project<'a> {
    folder: &'a Path,
    compere: &'a Path,
    node: Npm,
}

pub(super) fn check(folder: &Path, compere: &Path) -> Result<()> {
    let project = Project { folder, compere, node: Npm::install(MCPB)? };
    let manifest = fs::read_to_string(folder.join("Cargo.toml"))?;
    let filled_in =
        manifest.replace("# repository =", "repository =").replace("# license =", "license =");
    fs::write(folder.join("Cargo.toml"), filled_in)?;

    let program = project.npm()?;
    println!("ok  it answers through npx, from the package that cargo-dist makes");
    project.wheel()?;
    println!("ok  it answers through uvx, from the wheel that maturin makes");
    project.bundle(&program)?;
    println!(
        "ok  it answers from the bundle that mcpb makes, and server.json has that bundle's hash"
    );
    Ok(())
}

impl Project<'_> {
    /// Gives the program that cargo-dist has built.
    fn npm(&self) -> Result<PathBuf> {
        let tools = scratch("cargo-dist");
        let install = ["install", "--quiet", "--locked", "--debug", CARGO_DIST, "--root"];
        run(cargo().args(install).arg(&tools).env("CARGO_PROFILE_DEV_DEBUG", "false"))?;
        let dist = || self.command(tools.join("bin/dist"));
        let host = read(Command::new("rustc").args(["--print", "host-tuple"]))?;
        let host = host.trim();

        // The package downloads its program from the release, for which a server on loopback stands in.
        let address = free_address()?;
        run(self.command("git").args(["init", "--quiet"]))?;
        read(dist().args(["init", "--yes", "--ci=github", "--installer=npm", "--target", host]))?;
        let settings = self.folder.join("dist-workspace.toml");
        let mirror =
            format!("[dist]\nsimple-download-url = \"http://{address}\"\nsource-tarball = false\n");
        fs::write(&settings, fs::read_to_string(&settings)?.replace("[dist]\n", &mirror))?;
        run(dist().args(["build", "--artifacts=all", "--target", host, "--verbose=error"]))?;
        let release = self.folder.join("target/distrib");
        let mut server = Command::new("python3");
        let (ip, port) = address.split_once(':').context("the address has no port")?;
        server.args(["-m", "http.server", "--bind", ip, port]).current_dir(&release);
        let _server = listen(&mut server, &address)?;

        run(self.command("tar").arg("-xzf").arg(release.join("made-npm-package.tar.gz")))?;
        let npm = || {
            let mut npm = self.command("npm");
            npm.current_dir(self.folder.join("package"));
            npm
        };
        read(npm().args(["pkg", "set", &format!("mcpName={REGISTRY_NAME}")]))?;
        let packed = read(npm().args(["pack", "--silent"]))?;
        let package =
            format!("--package={}", self.folder.join("package").join(packed.trim()).display());
        let cache = format!("--cache={}", self.folder.join("npm-cache").display());
        self.greet(&["npx", "-y", &cache, &package, "made"])?;
        Ok(self.folder.join("target").join(host).join("dist/made"))
    }

    fn wheel(&self) -> Result<()> {
        let python = tools::python("python-shipping", &PYTHON_TOOLS)?;
        // With the profile of cargo-dist, whose build is then used again.
        let build = ["build", "--quiet", "--profile=dist", "--out=wheels", "--target"];
        let host = read(Command::new("rustc").args(["--print", "host-tuple"]))?;
        run(self.command(python.with_file_name("maturin")).args(build).arg(host.trim()))?;
        let wheel =
            fs::read_dir(self.folder.join("wheels"))?.next().context("there is no wheel")??;
        let uvx = python.with_file_name("uvx").display().to_string();
        let wheel = wheel.path().display().to_string();
        let python = python.display().to_string();
        self.greet(&[
            &uvx,
            "--offline",
            "--no-cache",
            "--python",
            &python,
            "--from",
            &wheel,
            "made",
        ])
    }

    fn bundle(&self, program: &Path) -> Result<()> {
        let system = if cfg!(target_os = "macos") { "--macos" } else { "--linux" };
        let secret = ["--secret", "API_KEY", "Your key"];
        let mut fill = self.command(self.compere);
        fill.args(["manifest", "mcpb", "bundle", "--author=Example", system]);
        read(fill.arg(program).args(secret).arg("--").arg(program))?;
        // This checks the manifest against its schema.
        read(self.command("mcpb").args(["pack", "bundle", "made.mcpb"]))?;

        let unpacked = self.folder.join("a host's $folder");
        read(self.command("mcpb").args(["unpack", "made.mcpb"]).arg(&unpacked))?;
        let start = &json_file(&unpacked.join("manifest.json"))?["server"]["mcp_config"];
        let words =
            [&start["command"]].into_iter().chain(start["args"].as_array().into_iter().flatten());
        let fill_in = |word: &str| word.replace("${__dirname}", &unpacked.display().to_string());
        let words: Vec<_> = words.filter_map(Value::as_str).map(fill_in).collect();
        self.greet(&words.iter().map(String::as_str).collect::<Vec<_>>())?;

        let url = format!("{REPOSITORY}/releases/download/v0.1.0/made.mcpb");
        let mut describe = self.command(self.compere);
        describe
            .args(["manifest", "registry", REGISTRY_NAME, "--npm=made", "--pypi=made"])
            .args(secret);
        read(describe.args(["--mcpb=made.mcpb", "--mcpb-url", &url, "--"]).arg(program))?;
        let written = json_file(&self.folder.join("server.json"))?;
        let sum = read(self.command("shasum").args(["-a", "256", "made.mcpb"]))?;
        ensure!(written["packages"][2]["fileSha256"] == sum[..64], "server.json is {written}");
        Ok(())
    }

    /// Runs `program` in the project, with Node and `mcpb` on PATH.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.node.command(program);
        command.current_dir(self.folder).env_remove("CARGO_TARGET_DIR");
        command
    }

    fn greet(&self, server: &[&str]) -> Result<()> {
        let mut call = self.command(self.compere);
        // With the variables that say where npm's registry is.
        let answer =
            read(call.args(["call", "greet", "name=world", "--inherit-env", "--"]).args(server))?;
        ensure!(answer == "Hello, world!", "{} answered {answer:?}", server[0]);
        Ok(())
    }
}

fn json_file(path: &Path) -> Result<Value> {
    Ok(fs::read_to_string(path)?.parse()?)
}
