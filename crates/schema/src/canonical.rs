//! Tells whether two JSON texts hold the same value, without rounding a number to find out.

use serde_json::Value;

/// A text that is equal for equal JSON values, whatever their key order, escapes and white space,
/// and however a number is spelt. Sealed state depends on it, so it must never change.
///
/// ```
/// use compere_schema::canonical;
///
/// assert_eq!(canonical(r#"{"a":30.0,"b":1e2}"#), canonical(r#"{ "b": 100, "a": 30 }"#));
/// assert_ne!(canonical("100000000000000000000001"), canonical("100000000000000000000002"));
/// ```
pub fn canonical(json: &str) -> String {
    match serde_json::from_str::<Value>(&quote_numbers(json)) {
        Ok(mut value) => {
            value.sort_all_objects();
            value.to_string()
        }
        Err(_) => json.to_owned(),
    }
}

/// Makes each number the string `n…`, since as a float two long ones could be equal. Each real
/// string becomes `s…`, so that none can pass for a number.
fn quote_numbers(json: &str) -> String {
    let mut quoted = String::with_capacity(json.len());
    let mut number = String::new();
    let mut in_string = false;
    let mut is_escaped = false;
    // The space ends a number that ends the text.
    for c in json.chars().chain([' ']) {
        let goes_on = !number.is_empty() && matches!(c, '.' | 'e' | 'E' | '+');
        if !in_string && (c == '-' || c.is_ascii_digit() || goes_on) {
            number.push(c);
            continue;
        }
        if !number.is_empty() {
            quoted.extend(["\"n", plain(&number).as_deref().unwrap_or(&number), "\""]);
            number.clear();
        }
        quoted.push(c);
        if c == '"' && !is_escaped {
            in_string = !in_string;
            quoted.extend(in_string.then_some('s'));
        }
        is_escaped = in_string && c == '\\' && !is_escaped;
    }
    quoted
}

/// `number` as its significant digits and a power of ten, unless that power is out of range.
fn plain(number: &str) -> Option<String> {
    let (mantissa, power) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_start_matches(['-', '0']);
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some("0".into());
    }
    let zeros = (digits.len() - significant.len()) as i128;
    let power = i128::from(power.parse::<i64>().ok()?) + zeros - fraction.len() as i128;
    Some(format!("{sign}{significant}e{power}"))
}
