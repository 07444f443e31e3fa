//! URI templates, expanded and matched.

use compere_types::UriTemplate;
use proptest::prelude::*;
use serde_json::{Value, json};

fn matched(template: &str, uri: &str) -> Value {
    template.parse::<UriTemplate>().unwrap().matches(uri).into()
}

#[test]
fn a_uri_gives_its_decoded_values_or_does_not_match() {
    for (template, uri, values) in [
        ("city://{name}", "city://S%C3%A3o%20Paulo", json!({ "name": "São Paulo" })),
        ("city://{name}", "city://a%2Fb", json!({ "name": "a/b" })),
        ("city://{name}", "city://a/b", Value::Null),
        ("city://{name}", "city://", Value::Null),
        ("city://{name}", "city://%FF", Value::Null),
        ("urn:isbn:{code}", "urn:isbn:1-2", json!({ "code": "1-2" })),
        ("f://{+path}/raw", "f://a/raw/b/raw", json!({ "path": "a/raw/b" })),
        ("f://x{/parts*}", "f://x/a/b", json!({ "parts": ["a", "b"] })),
        ("f://{name}{.kind}", "f://a.txt", json!({ "name": "a", "kind": "txt" })),
        ("q://x{?a,b}", "q://x", json!({})),
        ("q://x{?a,b}", "q://x?other=0&b=2&a=", json!({ "a": "", "b": "2" })),
        ("p://{code:2}", "p://abc", Value::Null),
    ] {
        assert_eq!(matched(template, uri), values, "{uri} against {template}");
    }
}

#[test]
fn a_template_outside_the_grammar_is_refused() {
    for template in ["a:{", "a:}", "a:{}", "a:{b c}", "a:{b:0}", "a:{b:10000}", "a:{!b}", "a: b"] {
        assert!(template.parse::<UriTemplate>().is_err(), "{template}");
    }
}

/// A matcher that backtracks would never return from this.
#[test]
fn a_near_miss_of_many_greedy_variables_is_refused() {
    let template = "x:{+a}-{+b}-{+c}-{+d}-{+e}-{+f}-{+g}!";
    assert_eq!(matched(template, &format!("x:{}", "-".repeat(20_000))), Value::Null);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_expanded_matches_back(a in ".{1,6}", b in ".{1,6}", list in prop::collection::vec(".{1,4}", 1..3)) {
        let values = json!({ "a": a, "b": b, "list": list });
        for template in ["x://{a}/{b}{/list*}", "x://{a}{?b,list*}", "x:{a,b}{;list*}", "x:{/a,b}{?list*}"] {
            let uri = template.parse::<UriTemplate>().unwrap().expand(values.as_object().unwrap()).unwrap();
            prop_assert_eq!(&matched(template, &uri), &values, "{} against {}", uri, template);
        }
    }

    #[test]
    fn any_match_names_only_variables_of_its_template(
        template in r"(\{[+#./;?&]?[ab](\*|:2)?(,c)?\}|[x/é.]){0,4}",
        uri in "[x/é.;?&#=,a%]{0,8}",
    ) {
        let template: UriTemplate = template.parse().unwrap();
        for name in template.matches(&uri).iter().flat_map(|values| values.keys()) {
            prop_assert!(template.variables().any(|variable| variable == name));
        }
    }
}
