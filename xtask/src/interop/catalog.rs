//! The official Python client, calling a method that only an extension has.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{LEGACY, MCP, MODERN, Report, pair, python};
use crate::tools::root;

pub(super) fn check(report: &mut Report<'_>, programs: &Path) -> Result<()> {
    let client = vec![python(MCP)?.into(), root().join("tests/interop/python/catalog.py").into()];
    let server = vec![programs.join("examples/catalog").into()];
    let found = ["Bleak House", "The House of Mirth"];
    for (mode, version, expected) in [
        ("auto", MODERN, json!({ "found": found, "bad": -32602, "undeclared": -32021 })),
        ("legacy", LEGACY, json!({ "found": -32601, "bad": -32601, "undeclared": -32601 })),
    ] {
        for (transport, path) in [("stdio", None), ("http", Some("/mcp"))] {
            let label = format!("python {MCP}, our server: catalog, {version}, {transport}");
            report.case(&label, || pair(&client, mode, &server, path, &expected));
        }
    }
    Ok(())
}
