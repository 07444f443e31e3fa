//! What `build()` refuses, and that the order of registration decides nothing.

use compere::types::jsonrpc::Params;
use compere::types::{RawJson, is_extension_id};
use compere::{Resource, Tool};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::*;
use crate::support::documented;

fn owning(id: &str, methods: &[&str]) -> Extension {
    methods.iter().fold(Extension::new(id), |extension, method| {
        let owner = RawJson::from(json!({ "owner": id })).members().unwrap();
        extension.raw_method(method, Versions::ALL, move |_| std::future::ready(Ok(owner.clone())))
    })
}

fn with(extensions: impl IntoIterator<Item = Extension>) -> ServerBuilder {
    extensions.into_iter().fold(base(), ServerBuilder::extension)
}

#[test]
fn build_lists_every_fault_at_once() {
    let extensions = [
        owning("com.b/two", &["x/search", "resources/subscribe"]),
        owning("com.a/one", &["x/search"])
            .requires("com.c/three")
            .requires_capability(&["prompts"]),
        Extension::new("com.a/one").fault("no index"),
        Extension::new("catalog"),
    ];
    let error = with(extensions).build().unwrap_err();
    let headings = [
        "Bad extension identifier '…'…",
        "Extension '…' needs the capability '…'…",
        "Extension '…' needs the extension '…'…",
        "Extension '…': …",
        "Extension '…' claims the core …",
        "Extension already exists: …",
        "The … has more than one owner: …",
    ];
    assert_eq!(error.faults().len(), headings.len(), "{error}");
    error.faults().iter().zip(headings).for_each(|(fault, it)| documented(PAGE, it, fault));
    assert!(error.faults()[4].contains("'com.b/two' claims the core method 'resources/subscribe'"));
    assert!(
        error.faults()[6]
            .contains("'x/search' has more than one owner: 'com.a/one' and 'com.b/two'")
    );
}

#[test]
fn a_core_name_of_any_revision_cannot_be_claimed_at_run_time_either() {
    for name in ["initialize", "ping", "server/discover", "roots/list", "notifications/progress"] {
        let error = with([owning(ID, &[name])]).build().unwrap_err();
        assert!(error.to_string().contains(&format!("claims the core method '{name}'")));
    }
}

#[test]
fn items_state_and_notifications_clash_with_the_servers_own() {
    let tool = || Tool::new("greet", || async {});
    let theirs =
        Extension::new(ID).tool(tool()).state(1_u8).on_notification::<Heard, _>(|_, _| async {});
    let server = base().tool(tool()).state(2_u8).on_notification::<Heard, _>(|_, _| async {});
    let error = server.extension(theirs).build().unwrap_err();
    let starts = ["State already exists: u8", "The notification", "Tool already exists: greet"];
    assert_eq!(error.faults().len(), starts.len());
    assert!(error.faults().iter().zip(starts).all(|(fault, start)| fault.starts_with(start)));
}

#[test]
fn a_dependency_may_be_added_after_what_needs_it() {
    let needy = Extension::new("com.a/one").requires(ID).requires_capability(&["tools"]);
    let tool = Tool::new("greet", || async {}).requires_extension(ID);
    let server = base().extension(needy).tool(tool).extension(echo()).build().unwrap();
    assert!(server.capabilities().extension("com.a/one").is_some());
}

#[test]
fn an_identifier_is_a_prefix_and_a_name() {
    for good in ["com.example/catalog", "a/b", "io.x-y.z9/A_b.c-1"] {
        assert!(is_extension_id(good), "{good}");
    }
    let bad = [
        "", "x", "/x", "x/", "x//y", "x/y/z", "9x/y", "x-/y", "x..y/z", "x_y/z", "x/-y", "x/y.",
        "x/é", "x/y z",
    ];
    assert_eq!(bad.into_iter().find(|id| is_extension_id(id)), None);
}

#[derive(Debug, Clone)]
struct Plan {
    id: &'static str,
    methods: Vec<&'static str>,
    requires: Option<&'static str>,
    /// The variable of a template that matches the same URIs as any other's.
    variable: Option<&'static str>,
}

const IDS: &[&str] =
    &["a.a/a", "a.b/a", "b.a/a", "b.b/b", "c.c/c", "d.d/d", "e.e/e", "f.f/f", "bad"];
const METHODS: &[&str] =
    &["m/0", "m/1", "m/2", "m/3", "m/4", "m/5", "m/6", "m/7", "m/8", "m/9", "m/10", "ping"];

fn plans() -> impl Strategy<Value = (Vec<Plan>, Vec<Plan>)> {
    let requires = proptest::option::weighted(0.15, select(IDS));
    let variable = proptest::option::of(select(&["p", "q", "r", "s", "t", "u"][..]));
    let plan = (select(IDS), vec(select(METHODS), 0..3), requires, variable)
        .prop_map(|(id, methods, requires, variable)| Plan { id, methods, requires, variable });
    vec(plan, 2..5).prop_flat_map(|plans| (Just(plans.clone()), Just(plans).prop_shuffle()))
}

/// The rules, stated apart from the code that applies them.
fn is_sound(plans: &[Plan]) -> bool {
    let is_distinct = |mut names: Vec<&str>| {
        names.sort_unstable();
        names.is_sorted_by(|a, b| a < b) && !names.contains(&"bad") && !names.contains(&"ping")
    };
    let ids: Vec<_> = plans.iter().map(|plan| plan.id).collect();
    plans.iter().flat_map(|plan| plan.requires).all(|id| ids.contains(&id))
        && is_distinct(ids)
        && is_distinct(plans.iter().flat_map(|plan| plan.methods.clone()).collect())
        && is_distinct(plans.iter().flat_map(|plan| plan.variable).collect())
}

/// The faults, or else who answers each method, and then the URI that every template matches.
async fn outcome(plans: &[Plan]) -> Result<Vec<Option<String>>, Vec<String>> {
    let make = |&Plan { id, ref methods, requires, variable }: &Plan| {
        let extension = requires.into_iter().fold(owning(id, methods), Extension::requires);
        let template =
            |name| Resource::new(format!("x://{{{name}}}"), id, move || async move { id });
        variable.map(template).into_iter().fold(extension, Extension::resource)
    };
    let server = with(plans.iter().map(make)).build().map_err(|error| error.faults().to_vec())?;
    let declare =
        |client: ClientBuilder, plan: &Plan| client.extension(ClientExtension::new(plan.id));
    let client = plans.iter().fold(host(), declare).connect(server).await.unwrap();
    let mut owners = Vec::new();
    for method in METHODS {
        let result = client.request_raw(*method, Params::default()).await.ok();
        owners.push(result.and_then(|it| it.members().unwrap().decode_key("owner").unwrap()));
    }
    owners.push(client.read_resource("x://any").await.ok().map(|read| read.text()));
    Ok(owners)
}

#[test]
fn no_order_of_extensions_changes_whether_build_succeeds_or_who_owns_a_method() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let rng_seed = RngSeed::Fixed(1);
    let config = Config { cases: 1024, rng_seed, failure_persistence: None, ..Config::default() };
    let built = std::cell::Cell::new(0);
    let checked = TestRunner::new(config).run(&plans(), |(plans, shuffled)| {
        let first = runtime.block_on(outcome(&plans));
        prop_assert_eq!(&first, &runtime.block_on(outcome(&shuffled)));
        prop_assert_eq!(first.is_ok(), is_sound(&plans));
        for (method, owner) in METHODS.iter().zip(first.iter().flatten()) {
            let claimant = plans.iter().find(|plan| plan.methods.contains(method));
            prop_assert_eq!(owner.as_deref(), claimant.map(|plan| plan.id));
        }
        built.set(built.get() + usize::from(first.is_ok()));
        Ok(())
    });
    checked.unwrap();
    assert!((100..900).contains(&built.get()), "both outcomes must be common: {built:?}");
}
