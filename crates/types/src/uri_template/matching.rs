//! From a URI back to values, which the RFC leaves open.
//!
//! One backward pass for each piece of the template marks the positions from which the rest can
//! match. A forward pass then takes the shortest run for each. Nothing backtracks, so the time is
//! the URI's length times the number of pieces.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Operator, Part, UriTemplate, Variable};
use crate::JsonObject;

enum Piece<'a> {
    /// Text, as written and as expansion encodes it. Clients send either.
    Literal([String; 2]),
    /// A run of bytes that are not `stops`. With a `lead` byte it is optional, and may be empty.
    Run { lead: Option<u8>, stops: &'static [u8], operator: Operator, variable: &'a Variable },
}

impl UriTemplate {
    /// The values that make this template give `uri`, percent-decoded.
    ///
    /// Each is a string, or a list of strings for a variable with `*`. `{name}` holds no `/`, `?`
    /// or `#` before decoding, and is never empty; `{+name}` may hold anything. Variables after
    /// `?`, `&` or `;` come in any order, and unknown ones are ignored. Where a URI can be split in
    /// several ways, earlier variables get the least.
    pub fn matches(&self, uri: &str) -> Option<JsonObject> {
        let pieces = self.pieces();
        if let Some(Piece::Literal(forms)) = pieces.first()
            && !forms.iter().any(|form| uri.starts_with(form))
        {
            return None;
        }
        let mut viable = vec![(0..=uri.len()).map(|at| at == uri.len()).collect::<Vec<_>>()];
        for piece in pieces.iter().rev() {
            viable.push(piece.viable_before(uri, viable.last()?));
        }
        viable.pop().filter(|first| first[0])?;

        let mut values = JsonObject::new();
        let mut at = 0;
        for (piece, rest) in pieces.iter().zip(viable.iter().rev()) {
            let Some(end) = piece.shortest(uri, at, rest) else { continue };
            if let Piece::Run { lead, operator, variable, .. } = piece {
                let run = &uri[at + usize::from(lead.is_some())..end];
                self.capture(run, *operator, variable, &mut values)?;
            }
            at = end;
        }
        Some(values)
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let mut pieces = Vec::new();
        for part in &self.parts {
            let (operator, variables) = match part {
                Part::Literal(text) => {
                    pieces.push(Piece::Literal([text.clone(), super::expand::encode(text, true)]));
                    continue;
                }
                Part::Expression(operator, variables) => (*operator, variables),
            };
            // Named variables come in any order, so one run holds them all.
            let runs = if operator.named { 1 } else { variables.len() };
            for (index, variable) in variables.iter().take(runs).enumerate() {
                let mut lead = if index == 0 { operator.first } else { Some(operator.separator) };
                if index > 0 && operator.first.is_none() {
                    pieces.push(Piece::Literal([",".to_owned(), ",".to_owned()]));
                    lead = None;
                }
                let stops: &[u8] = match operator.separator {
                    _ if operator.allows_reserved => b"",
                    '&' => b"#",
                    '/' if variable.explode => b"?#",
                    '.' if !variable.explode => b"./?#",
                    _ => b"/?#",
                };
                pieces.push(Piece::Run { lead: lead.map(|c| c as u8), stops, operator, variable });
            }
        }
        pieces
    }

    fn capture(
        &self,
        run: &str,
        operator: Operator,
        variable: &Variable,
        values: &mut JsonObject,
    ) -> Option<()> {
        if !operator.named {
            let splits = |c| variable.explode && c == operator.separator;
            return run.split(splits).try_for_each(|item| store(variable, item, values));
        }
        for pair in run.split(operator.separator) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let mut named =
                self.expressions().filter(|(other, _)| other.separator == operator.separator);
            if let Some((_, variable)) = named.find(|(_, variable)| variable.name == name) {
                store(variable, value, values)?;
            }
        }
        Some(())
    }
}

fn store(variable: &Variable, encoded: &str, values: &mut JsonObject) -> Option<()> {
    let text = percent_decode_str(encoded).decode_utf8().ok()?;
    if variable.prefix.is_some_and(|most| text.chars().count() > most) {
        return None;
    }
    if variable.explode {
        let list = values.entry(&variable.name).or_insert(Value::Array(Vec::new()));
        list.as_array_mut()?.push(text.into());
    } else {
        values.insert(variable.name.clone(), text.into());
    }
    Some(())
}

impl Piece<'_> {
    /// For each position, whether this piece and the `rest` can match from there.
    fn viable_before(&self, uri: &str, rest: &[bool]) -> Vec<bool> {
        let Self::Run { lead, stops, .. } = self else {
            return (0..=uri.len()).map(|at| self.shortest(uri, at, rest).is_some()).collect();
        };
        let mut viable = vec![lead.is_some() && rest[uri.len()]; uri.len() + 1];
        // Whether a run, perhaps empty, that starts just after `at` can end where the rest matches.
        let mut can_end = rest[uri.len()];
        for (at, byte) in uri.bytes().enumerate().rev() {
            let extends = can_end && !stops.contains(&byte);
            viable[at] = match lead {
                Some(lead) => rest[at] || byte == *lead && can_end,
                None => extends && uri.is_char_boundary(at),
            };
            can_end = extends || rest[at];
        }
        viable
    }

    /// The end of the shortest match from `at` after which the `rest` matches.
    fn shortest(&self, uri: &str, at: usize, rest: &[bool]) -> Option<usize> {
        let bytes = &uri.as_bytes()[at..];
        match self {
            Self::Literal(forms) => forms
                .iter()
                .filter(|form| bytes.starts_with(form.as_bytes()))
                .map(|form| at + form.len())
                .find(|&end| rest[end]),
            Self::Run { lead, stops, .. } => {
                let first = bytes.first()?;
                if lead.map_or(stops.contains(first), |lead| lead != *first) {
                    return None;
                }
                let more = bytes[1..].iter().take_while(|byte| !stops.contains(byte)).count();
                (at + 1..=at + 1 + more).find(|&end| rest[end])
            }
        }
    }
}
