//! Checks the code for other systems, from Linux: types for each, and the tests for Windows under Wine.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{read, run};
use crate::tools::{cargo, conda, root, scratch};

const WINDOWS: &str = "x86_64-pc-windows-gnu";
const MACOS: &str = "aarch64-apple-darwin";
const WASM: &str = "wasm32-unknown-unknown";
/// The crates that need no sockets, files or processes.
const CORE: [&str; 6] = ["types", "schema", "seal", "transport", "server", "client"];
const MINGW: &str = "x86_64-w64-mingw32-gcc";

/// Lints the whole workspace for Windows and for macOS, and the core for WebAssembly.
pub(crate) fn check_types() -> Result<()> {
    for target in [WINDOWS, MACOS] {
        let mut clippy = cargo_for(target, "clippy", "types")?;
        // Nothing is linked, so the C in `aws-lc` and SQLite needs no real compiler for the target.
        for tool in ["CC", "CXX", "AR"] {
            clippy.env(format!("{tool}_{target}"), "true");
        }
        clippy.args(["--workspace", "--all-targets", "--all-features", "--keep-going"]);
        clippy.args(["--", "--deny", "warnings"]);
        // For Windows with MinGW, this one reports initialisers that are `const` already.
        run(clippy.args(["--allow", "clippy::missing_const_for_thread_local"]))?;
        println!("ok  {target}");
    }
    let mut clippy = cargo_for(WASM, "clippy", "types")?;
    // There the program, and not a library, chooses where random numbers come from.
    clippy.env(
        "CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUSTFLAGS",
        r#"--cfg getrandom_backend="custom""#,
    );
    for name in CORE {
        clippy.args(["-p", &format!("compere-{name}")]);
    }
    run(clippy.args(["--no-default-features", "--", "--deny", "warnings"]))?;
    println!("ok  {WASM}, for {}", CORE.join(", "));
    Ok(())
}

/// Builds the workspace for Windows and runs its tests under Wine. `arguments` go to `cargo test`.
pub(crate) fn test_under_wine(arguments: &[&str]) -> Result<()> {
    for program in [MINGW, "wine"] {
        read(Command::new(program).arg("--version")).context(
            "this needs MinGW and Wine. On Debian: apt-get install gcc-mingw-w64-x86-64-win32 wine wine64",
        )?;
    }
    let prefix = scratch("wine");
    let wine = [
        ("WINEPREFIX", prefix.as_os_str()),
        ("WINEDEBUG", "-all".as_ref()),
        // Or it would offer to download .NET and a browser.
        ("WINEDLLOVERRIDES", "mscoree=;mshtml=".as_ref()),
    ];
    let system = prefix.join("drive_c/windows/system32");
    if !system.exists() {
        std::fs::create_dir_all(&prefix)?;
        run(Command::new("wine").arg("wineboot").envs(wine))?;
    }
    build_helpers(&system)?;
    // For the test of the token file's access list.
    run(Command::new("mkdir").args(["-p", "-m", "700"]).arg(prefix.join("drive_c/private")))?;

    let mut test = cargo_for(WINDOWS, "test", "windows")?;
    test.envs(wine).env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", "wine");
    test.env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS", "--cfg wine");
    test.env("CARGO_PROFILE_DEV_DEBUG", "false");
    run(test.args(["--workspace", "--tests", "--no-fail-fast"]).args(arguments))
}

/// Puts what is in `tests/windows` where every program finds it.
fn build_helpers(system: &Path) -> Result<()> {
    let gcc = |source: &str, output: &str| {
        let mut gcc = Command::new(MINGW);
        gcc.args(["-Wall", "-Wextra", "-Werror", "-o"]).arg(system.join(output));
        gcc.arg(root().join("tests/windows").join(source));
        gcc
    };
    run(gcc("bcryptprimitives.def", "bcryptprimitives.dll").arg("-shared"))?;
    run(&mut gcc("console_event.c", "console_event.exe"))
}

/// Cargo for `target`. If rustup has not added that target, it builds a standard library too.
fn cargo_for(target: &str, action: &str, folder: &str) -> Result<Command> {
    let mut command = cargo();
    command.args([action, "--quiet", "--target", target]);
    command.env("CARGO_TARGET_DIR", scratch("other-systems").join(folder));
    if !Path::new(&rustc(&["--print", "target-libdir", "--target", target])?).exists() {
        let source = standard_library_source().with_context(|| {
            format!("Rust has no library for {target}. Run `rustup target add {target}`")
        })?;
        command.env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", source);
        command.arg(if target == WASM { "-Zbuild-std=std,panic_abort" } else { "-Zbuild-std" });
    }
    Ok(command)
}

fn standard_library_source() -> Result<PathBuf> {
    let version = rustc(&["--version"])?;
    let version = version.split(' ').nth(1).context("cannot read `rustc --version`")?;
    let prefix = conda(&format!("rust-src={version}"), &["--no-deps"])?;
    Ok(prefix.join("lib/rustlib/src/rust/library"))
}

fn rustc(arguments: &[&str]) -> Result<String> {
    Ok(read(Command::new("rustc").args(arguments).current_dir(root()))?.trim().to_owned())
}
