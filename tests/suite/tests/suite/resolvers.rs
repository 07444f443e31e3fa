//! A resolver's plain parameters, keys that repeat, and options that are known at run time.

use compere::{Ask, Resolved, Server, Tool, ToolError, resolver, tool};
use compere_testing::{ProtocolVersion, Script, every_revision};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::support::*;

#[resolver]
async fn confirm_transfer(ask: Ask, to: String, amount: u32) -> Result<(), ToolError> {
    ask.confirm("send", format!("Send {amount} to {to}?")).await
}

/// A server whose one tool answers with the `Debug` text of what `resolver` gives.
fn asking<T, F>(resolver: impl Fn(Ask) -> F + Clone + Send + Sync + 'static) -> Server
where
    T: std::fmt::Debug + Send + 'static,
    F: Future<Output = Result<T, ToolError>> + Send + 'static,
{
    let show = |Resolved(value): Resolved<T>| async move { format!("{value:?}") };
    Server::builder("one", "1").tool(Tool::new("ask", show).resolver(resolver)).build().unwrap()
}

#[tokio::test]
async fn a_resolver_takes_some_of_its_tools_parameters_by_name() {
    #[tool(resolver = confirm_transfer)]
    async fn transfer(#[schemars(range(min = 1))] amount: u32, from: String, to: String) -> String {
        format!("{amount} {from} {to}")
    }

    let server = Server::builder("bank", "1").tool(transfer).build().unwrap();
    let client = Script::new().accept().connect(server, ProtocolVersion::LATEST).await;
    let sent =
        client.call_tool("transfer", json!({ "amount": "5", "from": "ada", "to": "bob" })).await;
    assert_eq!(sent.unwrap().text(), "5 ada bob");
    assert_eq!(client.asked(), ["Send 5 to bob?"]);
}

#[test]
fn a_resolver_whose_parameters_are_not_its_tools_stops_the_build() {
    #[tool(resolver = confirm_transfer)]
    async fn transfer(_amount: u64, _recipient: String) {}

    let error = Server::builder("bank", "1").tool(transfer).build().unwrap_err();
    assert_has(
        &error,
        r#"its resolver takes `to`, but its own parameters are ["amount", "recipient"]"#,
    );
    assert_has(&error, "its resolver takes `amount` as another type");
}

#[tokio::test]
async fn a_question_that_is_repeated_in_a_loop_is_asked_each_time() {
    let server = asking(|ask| async move {
        let mut answers = Vec::new();
        for _ in 0..3 {
            answers.push(ask.confirm("next", "Delete the next?").optional().await?.is_some());
        }
        Ok(answers)
    });
    every_revision(async |version| {
        let client =
            Script::new().accept().decline().accept().connect(server.clone(), version).await;
        assert_eq!(client.call_tool("ask", ()).await.unwrap().text(), "[true, false, true]");
    })
    .await;
}

#[tokio::test]
async fn a_choice_that_was_not_offered_is_asked_for_again() {
    let server = asking(|ask| async move {
        ask.choose("which", "Which?", [(17, "Website"), (23, "Billing")]).await
    });
    every_revision(async |version| {
        let client = Script::new().choose("99").choose("23").connect(server.clone(), version).await;
        assert_eq!(client.call_tool("ask", ()).await.unwrap().text(), r#""23""#);
    })
    .await;
}

#[tokio::test]
async fn a_hundred_items_are_asked_about_in_one_round() {
    let in_one_form = asking(|ask| async move {
        ask.choose_many("which", "Which?", (0..100).map(|id| (id, format!("File {id}")))).await
    });
    let script = Script::new().choose(["42", "7", "7"]).client(|client| client.max_rounds(1));
    let client = script.connect(in_one_form, ProtocolVersion::LATEST).await;
    assert_eq!(client.call_tool("ask", ()).await.unwrap().text(), r#"["7", "42"]"#);

    let one_by_one = asking(|ask| async move {
        let questions =
            (0..100).map(|id| ask.confirm(format!("file-{id}"), format!("Delete {id}?")));
        Ok(try_join_all(questions).await?.len())
    });
    let client = agreeing().max_rounds(1).connect(one_by_one).await.unwrap();
    assert_eq!(client.call_tool("ask", ()).await.unwrap().text(), "100");
}
