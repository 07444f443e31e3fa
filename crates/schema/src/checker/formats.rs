//! The formats of strings that Rust's types and the derive's rules ask for.

use std::net::{Ipv4Addr, Ipv6Addr};

const CHECKED: [Format; 10] = [
    Format { name: "date", fits: is_date },
    Format { name: "date-time", fits: is_date_time },
    Format { name: "duration", fits: is_duration },
    Format { name: "email", fits: is_email },
    Format { name: "ipv4", fits: is_ipv4 },
    Format { name: "ipv6", fits: is_ipv6 },
    Format { name: "time", fits: is_time },
    Format { name: "uri", fits: is_uri },
    Format { name: "uri-reference", fits: is_uri_reference },
    Format { name: "uuid", fits: is_uuid },
];

/// The others that JSON Schema defines.
const UNCHECKED: [&str; 9] = [
    "hostname",
    "idn-email",
    "idn-hostname",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "uri-template",
];

#[derive(Debug, Clone, Copy)]
pub(super) struct Format {
    pub(super) name: &'static str,
    pub(super) fits: fn(&str) -> bool,
}

impl Format {
    pub(super) fn named(name: &str) -> Option<Self> {
        CHECKED.into_iter().find(|format| format.name == name)
    }
}

pub(super) fn is_standard(name: &str) -> bool {
    Format::named(name).is_some() || UNCHECKED.contains(&name)
}

/// The number in `text`, if that is exactly `length` digits.
fn digits(text: &str, length: usize) -> Option<i32> {
    text.parse().ok().filter(|_| text.len() == length && are_digits(text))
}

fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The numbers of these `lengths` that `separator` divides `text` into.
fn fields<const N: usize>(text: &str, separator: char, lengths: [usize; N]) -> Option<[i32; N]> {
    let mut parts = text.split(separator);
    let mut numbers = [0; N];
    for (number, length) in numbers.iter_mut().zip(lengths) {
        *number = digits(parts.next()?, length)?;
    }
    parts.next().is_none().then_some(numbers)
}

/// RFC 3339, section 5.6, as are the next two.
fn is_date(text: &str) -> bool {
    let Some([year, month, day]) = fields(text, '-', [4, 2, 2]) else { return false };
    let is_leap_year = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = match month {
        2 => 28 + i32::from(is_leap_year),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return false,
    };
    (1..=days).contains(&day)
}

fn is_time(text: &str) -> bool {
    const MINUTES_IN_A_DAY: i32 = 24 * 60;
    let Some(zone_starts) = text.find(['Z', 'z', '+', '-']) else { return false };
    let (local, zone) = text.split_at(zone_starts);
    let (whole, fraction) = local.split_once('.').unwrap_or((local, "0"));
    let offset = match (zone, fields(&zone[1..], ':', [2, 2])) {
        ("Z" | "z", _) => 0,
        (_, Some([hours @ ..24, minutes @ ..60])) if zone.starts_with('+') => 60 * hours + minutes,
        (_, Some([hours @ ..24, minutes @ ..60])) if zone.starts_with('-') => -60 * hours - minutes,
        _ => return false,
    };
    let Some([hour @ ..24, minute @ ..60, second]) = fields(whole, ':', [2, 2, 2]) else {
        return false;
    };
    let is_last_minute_in_utc = (60 * hour + minute - offset + 1) % MINUTES_IN_A_DAY == 0;
    are_digits(fraction) && (second < 60 || second == 60 && is_last_minute_in_utc)
}

fn is_date_time(text: &str) -> bool {
    text.split_once(['T', 't']).is_some_and(|(date, time)| is_date(date) && is_time(time))
}

/// RFC 3339, appendix A.
fn is_duration(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('P') else { return false };
    match rest.split_once('T') {
        Some((days, time)) => (days.is_empty() || has_units(days, "YMD")) && has_units(time, "HMS"),
        None => has_units(rest, "YMD") || has_units(rest, "W"),
    }
}

/// Whether `text` is numbers, each with its unit, and those follow each other in `all` with no gap.
fn has_units(text: &str, all: &str) -> bool {
    let mut units = String::new();
    for part in text.split_inclusive(|character: char| !character.is_ascii_digit()) {
        let unit = part.trim_start_matches(|character: char| character.is_ascii_digit());
        if unit.is_empty() || unit == part || units.len() >= all.len() {
            return false;
        }
        units += unit;
    }
    !units.is_empty() && all.contains(&units)
}

fn is_ipv4(text: &str) -> bool {
    text.parse::<Ipv4Addr>().is_ok()
}

fn is_ipv6(text: &str) -> bool {
    text.parse::<Ipv6Addr>().is_ok()
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// A mailbox of RFC 5321, section 4.1.2.
fn is_email(text: &str) -> bool {
    let Some((local, domain)) = text.rsplit_once('@') else { return false };
    let is_atom = |atom: &str| !atom.is_empty() && has_only(atom, "!#$%&'*+-/=?^_`{|}~");
    let is_local = match local.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => {
            quoted.bytes().all(|byte| matches!(byte, b' '..=b'~'))
                && !quoted.replace(r"\\", "").replace(r#"\""#, "").contains('"')
                && !quoted.replace(r"\\", "").ends_with('\\')
        }
        None => local.split('.').all(is_atom),
    };
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && has_only(label, "-") && label.trim_matches('-') == label
    };
    let is_domain = match domain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.strip_prefix("IPv6:").map_or(is_ipv4(address), is_ipv6),
        None => domain.len() <= 253 && domain.split('.').all(is_label),
    };
    local.len() <= 64 && is_local && is_domain
}

/// RFC 3986, appendix A, as is the next.
pub(super) fn is_uri(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once(':') else { return false };
    scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && has_only(scheme, "+-.")
        && follows_a_scheme(rest)
}

pub(super) fn is_uri_reference(text: &str) -> bool {
    let first_segment = text.split(['/', '?', '#']).next().unwrap_or_default();
    if first_segment.contains(':') { is_uri(text) } else { follows_a_scheme(text) }
}

fn follows_a_scheme(text: &str) -> bool {
    let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
    let (authority, rest) = match text.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
        None => ("", text),
    };
    is_authority(authority) && is_encoded(rest, ":@/?") && is_encoded(fragment, ":@/?")
}

fn is_authority(text: &str) -> bool {
    let (user, place) = text.split_once('@').unwrap_or(("", text));
    let (is_host, port) = match place.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (is_ipv6(address) || is_future_address(address), port),
        None => {
            let (name, port) = place.split_at(place.find(':').unwrap_or(place.len()));
            (is_encoded(name, ""), port)
        }
    };
    let is_port = matches!(port, "" | ":") || port.strip_prefix(':').is_some_and(are_digits);
    is_encoded(user, ":") && is_host && is_port
}

fn is_future_address(text: &str) -> bool {
    let Some((version, address)) = text.strip_prefix(['v', 'V']).and_then(|it| it.split_once('.'))
    else {
        return false;
    };
    let is_version = !version.is_empty() && version.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_version && !address.is_empty() && !address.contains('%') && is_encoded(address, ":")
}

/// Whether all in `text` is percent-encoded, except what never needs to be, and `delimiters`.
fn is_encoded(text: &str, delimiters: &str) -> bool {
    let is_plain = |character: char| {
        character.is_ascii_alphanumeric()
            || "%-._~!$&'()*+,;=".contains(character)
            || delimiters.contains(character)
    };
    let starts_with_a_byte =
        |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.chars().all(is_plain) && text.split('%').skip(1).all(starts_with_a_byte)
}

/// Whether `text` has only ASCII letters, digits and `marks`.
fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || marks.contains(character))
}
