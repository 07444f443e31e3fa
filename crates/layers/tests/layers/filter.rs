use compere::Client;
use compere::types::jsonrpc::Params;
use compere_layers::ToolFilter;
use compere_testing::{connect, every_revision};

use crate::files;

#[tokio::test]
async fn exactly_the_listed_tools_can_be_called() {
    let all = ToolFilter::new;
    for (filter, offered) in [
        (all(), &["files_read", "files_write", "files_delete", "mail_read"][..]),
        (
            all().allow("*_read").unwrap().allow("*_wr?te").unwrap(),
            &["files_read", "files_write", "mail_read"],
        ),
        (all().allow("files_*").unwrap().deny("*_delete").unwrap(), &["files_read", "files_write"]),
        (all().read_only().deny("mail_*").unwrap(), &["files_read"]),
    ] {
        every_revision(async |version| {
            let client = connect(files().layer(filter.clone()).build().unwrap(), version).await;
            let listed = client.list_tools().await.unwrap();
            assert!(listed.iter().map(|tool| &tool.name).eq(offered), "{listed:?}");
            for name in ["files_read", "files_write", "files_delete", "mail_read"] {
                assert_eq!(client.call_tool(name, ()).await.is_ok(), offered.contains(&name));
            }
        })
        .await;
    }
}

#[tokio::test]
async fn a_hidden_tool_looks_like_an_absent_one_and_is_never_suggested() {
    let filter = ToolFilter::new().deny("files_delete").unwrap();
    let client = Client::connect(files().layer(filter).build().unwrap()).await.unwrap();
    for name in ["files_delete", "files_delet"] {
        let error = client.call_tool(name, ()).await.unwrap_err().to_string();
        assert_eq!(
            error,
            format!("Unknown tool: {name}. Call one that `tools/list` has. (-32602)")
        );
    }
}

#[tokio::test]
async fn a_call_that_names_two_tools_is_refused() {
    let client = Client::connect(files().layer(ToolFilter::new()).build().unwrap()).await.unwrap();
    for other in ["name", "Name"] {
        let params = format!(r#"{{"{other}":"files_delete","name":"files_read"}}"#);
        let params = Params::encode(&compere::types::RawJson::trusted(params)).unwrap();
        let error = client.request_raw("tools/call", params).await.unwrap_err().to_string();
        assert!(error.contains("give `name` once"), "{error}");
    }
}

#[test]
fn a_bad_glob_is_refused_at_once() {
    let error = ToolFilter::new().allow("files_[").unwrap_err().to_string();
    assert!(error.starts_with(r#"Cannot use the glob "files_[": "#), "{error}");
}
