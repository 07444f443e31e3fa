//! Fills in `${NAME}`, `${env:NAME}` and `${NAME:-default}`, as hosts do.

use std::collections::HashMap;

use compere_types::excerpt;

/// A value is put in as it is: a `${` in it is not looked at again.
pub(super) fn expand(mut text: &str, given: &HashMap<String, String>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${")
        && let Some((inside, rest)) = after.split_once('}')
    {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
        let value = given.get(name).cloned().or_else(|| look_up(name));
        let value = match default {
            Some(default) => value.filter(|value| !value.is_empty()).unwrap_or(default.into()),
            None => value.ok_or_else(|| {
                format!(
                    "${{{}}} has no value. Set it in the environment, or with `Config::variable`.",
                    excerpt(name)
                )
            })?,
        };
        expanded.extend([before, &value]);
        text = rest;
    }
    Ok(expanded + text)
}

fn look_up(name: &str) -> Option<String> {
    match name {
        "userHome" => std::env::home_dir()?.into_os_string().into_string().ok(),
        "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.into()),
        _ => std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok(),
    }
}
