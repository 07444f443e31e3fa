//! The types of arguments: null against absence, enums, aliases, order, and other crates' types.

use std::collections::BTreeMap;

use compere::server::IntoItem;
use compere::{Args, Client, Iso, JsonSchema, Patch, Server, Tool, schemars, tool};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

struct One(Client);

impl One {
    async fn of(tool: impl IntoItem<Tool>) -> Self {
        Self(
            Client::connect(Server::builder("one", "1").tool(tool).build().unwrap()).await.unwrap(),
        )
    }

    async fn schema(&self) -> Value {
        self.0.list_tools().await.unwrap().remove(0).input_schema.into()
    }

    async fn call(&self, arguments: Value) -> String {
        let name = self.0.list_tools().await.unwrap().remove(0).name;
        let text = self.0.call_tool(&name, arguments).await.unwrap().text();
        text.trim_start_matches(&format!("Error executing tool {name}: ")).to_owned()
    }
}

/// A tool that answers with the `Debug` text of its arguments.
fn showing<T: for<'a> Deserialize<'a> + JsonSchema + std::fmt::Debug + Send + 'static>() -> Tool {
    Tool::new("show", |Args(arguments): Args<T>| async move { format!("{arguments:?}") })
}

fn allows_null(schema: &Value) -> bool {
    schema.to_string().contains(r#""null""#)
}

fn five() -> Option<u8> {
    Some(5)
}

fn present<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Option<u8>>, D::Error> {
    Option::deserialize(input).map(Some)
}

#[tokio::test]
async fn null_reaches_each_parameter_that_tells_it_from_absence() {
    #[tool]
    async fn update(
        double: Option<Option<u8>>,
        patch: Patch<u8>,
        #[serde(default, deserialize_with = "present")] custom: Option<Option<u8>>,
        #[serde(default = "five")] defaulted: Option<u8>,
        plain: Option<u8>,
    ) -> String {
        format!("{double:?} {patch:?} {custom:?} {defaulted:?} {plain:?}")
    }

    let one = One::of(update).await;
    let keys = ["double", "patch", "custom", "defaulted", "plain"];
    let all = |value: Value| keys.iter().map(|key| (*key, value.clone())).collect();
    assert_eq!(one.call(json!({})).await, "None Absent None Some(5) None");
    assert_eq!(one.call(all(Value::Null)).await, "Some(None) Null Some(None) None None");
    assert_eq!(
        one.call(all(json!("1"))).await,
        "Some(Some(1)) Set(1) Some(Some(1)) Some(1) Some(1)"
    );
    let schema = one.schema().await;
    assert_eq!(
        keys.map(|key| allows_null(&schema["properties"][key])),
        [true, true, true, true, false]
    );
    assert!(!schema.to_string().contains("x-compere"), "{schema}");
}

#[tokio::test]
async fn null_reaches_a_field_at_any_depth() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "they are read through `Debug`")]
    struct Edit {
        due: Option<Option<u8>>,
        note: Option<String>,
    }

    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "they are read through `Debug`")]
    struct Flat {
        owner: Patch<String>,
    }

    #[derive(Debug, Deserialize, JsonSchema)]
    #[expect(dead_code, reason = "they are read through `Debug`")]
    struct Batch {
        edits: Vec<Edit>,
        #[serde(flatten)]
        flat: Flat,
    }

    let one = One::of(showing::<Batch>()).await;
    let cleared =
        one.call(json!({ "edits": [{ "due": null, "note": null }], "owner": null })).await;
    assert_has(cleared, "[Edit { due: Some(None), note: None }], flat: Flat { owner: Null }");
    assert_has(
        one.call(json!({ "edits": [{}] })).await,
        "due: None, note: None }], flat: Flat { owner: Absent }",
    );
    assert!(!allows_null(
        &one.schema().await["properties"]["edits"]["items"]["properties"]["note"]
    ));
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[expect(dead_code, reason = "they are read through `Debug`")]
enum Origin {
    File {
        path: String,
    },
    /// A page on the web.
    Url {
        href: String,
    },
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "they are read through `Debug`")]
struct Import {
    title: String,
    #[serde(flatten)]
    origin: Origin,
}

#[tokio::test]
async fn a_tagged_enum_is_told_only_what_its_own_variant_needs() {
    #[tool]
    async fn import(origin: Origin) -> String {
        format!("{origin:?}")
    }

    let one = One::of(import).await;
    assert_eq!(
        one.call(json!({ "origin": { "kind": "url" } })).await,
        "origin.href: required, but missing"
    );
    let unknown = one.call(json!({ "origin": { "kind": "ftp" } })).await;
    assert_eq!(unknown, r#"origin.kind: expected one of ["file","url"], got "ftp""#);
}

#[tokio::test]
async fn a_flattened_enum_is_listed_as_one_object_and_checked_by_variant() {
    let one = One::of(showing::<Import>()).await;
    let schema = one.schema().await;
    assert_eq!(schema["properties"]["kind"]["enum"], json!(["file", "url"]));
    assert_eq!((&schema["required"], &schema["oneOf"]), (&json!(["title", "kind"]), &Value::Null));
    assert_has(
        schema["description"].as_str().unwrap(),
        r#"title, kind = "url", href: A page on the web."#,
    );

    assert_has(
        one.call(json!({ "title": "T", "kind": "url", "href": "h" })).await,
        r#"Url { href: "h" }"#,
    );
    let mixed = one.call(json!({ "title": "T", "kind": "url", "href": "h", "path": "p" })).await;
    assert_has(mixed, "path: unknown key");
}

#[tokio::test]
async fn an_alias_stands_for_its_name_and_is_held_to_the_same_rules() {
    #[derive(Debug, Deserialize, JsonSchema)]
    enum Level {
        #[serde(alias = "hi")]
        High,
        /// Not high.
        Low,
    }

    #[tool]
    async fn paint(
        #[serde(alias = "color")]
        #[schemars(length(max = 4))]
        colour: Option<String>,
        levels: Vec<Level>,
    ) -> String {
        format!("{colour:?} {levels:?}")
    }

    for tool in [paint(), paint().strict_arguments(), paint().accept_unknown_keys()] {
        let one = One::of(tool).await;
        assert_eq!(
            one.call(json!({ "color": "red", "levels": ["hi", "Low"] })).await,
            r#"Some("red") [High, Low]"#
        );
        assert_has(
            one.call(json!({ "color": "purple", "levels": [] })).await,
            "colour: expected at most 4",
        );
        assert!(
            !one.call(json!({ "color": "red", "colour": "tan", "levels": [] }))
                .await
                .starts_with("Some")
        );
        assert!(!one.schema().await.to_string().contains("color"));
    }
}

#[tokio::test]
async fn a_map_with_integer_keys_says_so() {
    #[tool]
    async fn score(marks: BTreeMap<u32, u8>) -> String {
        format!("{marks:?}")
    }

    let one = One::of(score).await;
    assert_eq!(one.call(json!({ "marks": { "7": 1 } })).await, "{7: 1}");
    assert_has(
        one.call(json!({ "marks": { "ada": 1 } })).await,
        "expected a key that is an integer",
    );
}

#[tokio::test]
async fn properties_keep_the_order_that_they_were_declared_in() {
    #[tool]
    async fn book(zone: String, _day: Option<u8>, amount: u8) -> String {
        format!("{zone}{amount}")
    }

    matrix(async |cell| {
        let client = cell.start(Server::builder("one", "1").tool(book)).await;
        let schema = client.list_tools().await.unwrap().remove(0).input_schema;
        assert!(schema["properties"].as_object().unwrap().keys().eq(["zone", "day", "amount"]));
    })
    .await;
}

#[test]
fn a_rule_that_cannot_check_its_type_stops_the_build() {
    #[tool]
    async fn idle(
        #[validate(length(min = 1))] _map: BTreeMap<String, u8>,
        #[garde(range(min = 1))] _text: String,
        #[garde(length(min = 1), inner(range(max = 9)))] _fine: Option<Vec<u8>>,
    ) {
    }

    let error = Server::builder("one", "1").tool(idle).build().unwrap_err();
    assert_eq!(error.faults().len(), 2, "{error}");
    assert_has(&error, "the rule `length` cannot check `map`, which is not a string or a list");
}

#[tokio::test]
async fn dates_ids_urls_and_decimals_are_read_from_their_usual_text() {
    #[tool]
    async fn pay(
        day: chrono::NaiveDate,
        id: uuid::Uuid,
        site: url::Url,
        amount: rust_decimal::Decimal,
    ) -> String {
        format!("{day} {} {site} {amount}", id.as_u128())
    }

    let one = One::of(pay).await;
    let id = uuid::Uuid::from_u128(7);
    let mut arguments =
        json!({ "day": "2026-03-01", "id": id, "site": "https://example.com", "amount": "0.10" });
    assert_eq!(one.call(arguments.clone()).await, "2026-03-01 7 https://example.com/ 0.10");
    arguments["day"] = "2026-02-30".into();
    assert_has(one.call(arguments).await, "day: expected a string in the format date");
}

#[tokio::test]
async fn the_types_of_time_are_plain_parameters_and_a_type_of_the_same_name_is_left_alone() {
    #[derive(Deserialize, JsonSchema)]
    struct Date(u8);

    #[tool]
    async fn plan(
        day: Patch<time::Date>,
        at: time::OffsetDateTime,
        hours: Vec<time::Time>,
        local: Option<time::PrimitiveDateTime>,
        own: Date,
    ) -> String {
        let hours: Vec<_> = hours.into_iter().map(Iso).collect();
        json!([day.map(Iso), Iso(at), hours, local.map(|it| it.hour()), own.0]).to_string()
    }

    let one = One::of(plan).await;
    let arguments = json!({
        "day": "2026-03-01", "at": "2026-03-01T09:30:00+01:00", "hours": ["09:30:00"],
        "local": "2026-03-01T08:00:00", "own": 3,
    });
    assert_eq!(
        one.call(arguments).await,
        r#"["2026-03-01","2026-03-01T09:30:00+01:00",["09:30:00.0"],8,3]"#
    );
}

#[tokio::test]
async fn an_empty_date_is_absent_unless_it_could_mean_null_and_a_bad_one_is_shown_its_form() {
    #[tool]
    async fn plan(start: Option<chrono::NaiveDate>, end: Patch<chrono::NaiveDate>) -> String {
        format!("{start:?} {end:?}")
    }

    let one = One::of(plan).await;
    assert_eq!(one.call(json!({ "start": "" })).await, "None Absent");
    assert_has(one.call(json!({ "end": "" })).await, "format date (YYYY-MM-DD)");
    assert_eq!(
        one.call(json!({ "end": 20300105 })).await,
        "end: expected string or null, got 20300105"
    );
}
