//! An extension's methods, notifications, settings and items.

use compere::server::{Next, from_fn};
use compere::types::jsonrpc::{Notification, Params};
use compere::types::{ErrorCode, ErrorObject, RawJson};
use compere::{Call, HandlerError, Prompt, Resource, State, Tool};
use serde_json::json;
use tokio::sync::mpsc;

use super::*;
use crate::support::{documented, over_http, refusal};

#[tokio::test]
async fn one_declaration_serves_both_sides_and_its_name_travels_in_the_header() {
    let named = from_fn(|call: Call, next: Next| {
        assert_eq!(call.name().as_deref(), Some("né\r\nx"));
        assert!(call.headers()["mcp-name"].to_str().unwrap().starts_with("=?base64?"));
        next.run(call)
    });
    let server = base().extension(echo().intercept::<Echo>(named)).build().unwrap();
    let client = declaring().connect(over_http(server).await).await.unwrap();
    assert_eq!(client.request::<Echo>(word("né\r\nx")).await.unwrap().said, "né\r\nx");

    let unnamed = client.request_raw(Echo::NAME, Params::encode(&word("x")).unwrap()).await;
    assert_eq!(refusal(unnamed).code, ErrorCode::HEADER_MISMATCH);
}

#[tokio::test]
async fn outside_its_versions_a_method_is_not_found() {
    for version in Versions::LEGACY.iter() {
        let client =
            connect(declaring().protocol_versions(version), base().extension(echo())).await;
        let error = refusal(client.request::<Echo>(word("x")).await);
        assert_eq!(error.code, ErrorCode::METHOD_NOT_FOUND);
        assert_eq!(error.detail("availableIn"), Some(&json!(["2026-07-28"])));
    }
}

#[tokio::test]
async fn bad_params_are_refused() {
    let client = connect(declaring(), base().extension(echo())).await;
    for params in [json!({}), json!({ "word": 7 }), json!({ "word": "x", "loud": true })] {
        let error = refusal(client.request_raw(Echo::NAME, Params::encode(&params).unwrap()).await);
        assert_eq!(error.code, ErrorCode::INVALID_PARAMS, "{params}");
    }
}

#[tokio::test]
async fn a_client_must_declare_the_extension_unless_the_method_is_open() {
    let client = connect(host(), base().extension(echo())).await;
    let error = refusal(client.request::<Echo>(word("x")).await);
    assert_eq!(error.code, ErrorCode::MISSING_CAPABILITY);
    assert_eq!(error.detail("requiredCapabilities"), Some(&json!({ "extensions": { ID: {} } })));
    documented(PAGE, "Client did not declare the '…' extension capability required by …", error);

    let open =
        Extension::new(ID).open_method::<Echo, _>(|it, _| async { Ok(Said { said: it.word }) });
    let client = connect(host(), base().extension(open)).await;
    assert_eq!(client.request::<Echo>(word("x")).await.unwrap().said, "x");
}

#[tokio::test]
async fn a_handlers_failure_shows_only_what_its_author_wrote() {
    let failing = Extension::new(ID).method::<Echo, _>(|Word { word }, _| async move {
        Err(match word.as_str() {
            "told" => HandlerError::new("Too quiet."),
            "own" => ErrorObject::new(ErrorCode(7), "Seven").into(),
            "hidden" => std::io::Error::other("secret").into(),
            _ => panic!("secret"),
        })
    });
    let client = connect(declaring(), base().extension(failing)).await;
    for (said, expected) in [
        ("told", "Error handling com.example/echo.say: Too quiet. (-32603)"),
        ("own", "Seven (7)"),
        ("hidden", "Error handling com.example/echo.say (-32603)"),
        ("panic", "Internal error (-32603)"),
    ] {
        assert_eq!(refusal(client.request::<Echo>(word(said)).await).to_string(), expected);
    }
}

#[tokio::test]
async fn each_side_reads_the_others_settings_in_every_revision() {
    let extension = || {
        Extension::new(ID).setting("most", 3).raw_method(
            "com.example/mine",
            Versions::ALL,
            |call| async move { Ok(RawJson::from(call.require_extension(ID)?).members()?) },
        )
    };
    for version in Versions::ALL.iter() {
        let client = host().extension(ClientExtension::new(ID).setting("loud", true));
        let client =
            connect(client.protocol_versions(version), base().extension(extension())).await;
        assert_eq!(client.server_capabilities().extension(ID), Some(&json!({ "most": 3 })));
        let mine = client.request_raw("com.example/mine", Params::default()).await.unwrap();
        assert_eq!(mine.members().unwrap().decode_key("loud").unwrap(), Some(true));
    }
}

#[tokio::test]
async fn an_extension_brings_items_and_their_state() {
    let greet = |State(greeting): State<&'static str>| async move { greeting };
    let extension = Extension::new(ID)
        .state("Hello.")
        .tool(Tool::new("greet", greet))
        .resource(Resource::new("echo://greeting", "greeting", greet))
        .prompt(Prompt::new("greet", greet));
    let client = connect(host(), base().extension(extension)).await;
    assert_eq!(client.call_tool("greet", ()).await.unwrap().text(), "Hello.");
    assert_eq!(client.read_resource("echo://greeting").await.unwrap().text(), "Hello.");
    assert_eq!(client.get_prompt("greet", ()).await.unwrap().text(), "Hello.");
}

#[tokio::test]
async fn a_notification_reaches_its_handler_through_the_layers_in_both_eras_and_transports() {
    let (sender, mut heard) = mpsc::unbounded_channel();
    let extension = Extension::new(ID)
        .on_notification::<Heard, _>(move |it, _| {
            sender.send(it.word).unwrap();
            async {}
        })
        .layer(from_fn(|mut call: Call, next: Next| {
            if call.is_notification() {
                call.params_mut().fields.insert("word", "layered");
            }
            next.run(call)
        }));
    let server = base().extension(extension).build().unwrap();
    let url = over_http(server.clone()).await;
    for version in [ProtocolVersion::LATEST, ProtocolVersion::LATEST_LEGACY] {
        let builder = || declaring().protocol_versions(version);
        for client in [builder().connect(server.clone()), builder().connect(&url)] {
            let client = client.await.unwrap();
            client.notify::<Heard>(word("x")).await.unwrap();
            assert_eq!(heard.recv().await.unwrap(), "layered");

            let as_request = client.request_raw(Heard::NAME, Params::encode(&word("x")).unwrap());
            assert_eq!(refusal(as_request.await).code, ErrorCode::METHOD_NOT_FOUND);
        }
    }
}

#[tokio::test]
async fn a_servers_notification_reaches_the_clients_extension() {
    let talker = Extension::new(ID).method::<Echo, _>(|it, call| async move {
        call.notify(Notification::new(Heard::NAME, Params::default()));
        call.deliver(Notification::of::<Heard>(&it)).await;
        Ok(Said { said: it.word })
    });
    let (trace, heard) = twice(Trace::default());
    let listener = ClientExtension::new(ID).on_notification::<Heard>(move |it| heard.note(it.word));
    let client = connect(host().extension(listener), base().extension(talker)).await;
    client.request::<Echo>(word("x")).await.unwrap();
    assert_eq!(trace.take(), "x");
}
