//! RFC 6570 URI templates: the grammar.

mod expand;
mod matching;

use std::fmt;
use std::str::FromStr;

/// An RFC 6570 template, up to level 4.
///
/// ```
/// use compere_types::UriTemplate;
/// use serde_json::json;
///
/// let template: UriTemplate = "notes://{+path}{?line}".parse()?;
/// let values = template.matches("notes://a/b%20c?line=3").unwrap();
/// assert_eq!(values, *json!({ "path": "a/b c", "line": "3" }).as_object().unwrap());
/// assert_eq!(template.expand(&values)?, "notes://a/b%20c?line=3");
/// # Ok::<(), compere_types::TemplateError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UriTemplate {
    source: String,
    parts: Vec<Part>,
}

/// A template that breaks RFC 6570.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TemplateError {
    template: String,
    reason: String,
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bad URI template '{}': {}", self.template, self.reason)
    }
}

impl std::error::Error for TemplateError {}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Part {
    Literal(String),
    Expression(Operator, Vec<Variable>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Variable {
    name: String,
    explode: bool,
    prefix: Option<usize>,
}

/// One column of the table in appendix A of the RFC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Operator {
    first: Option<char>,
    separator: char,
    named: bool,
    allows_reserved: bool,
}

impl Operator {
    /// Splits the operator off the front of an expression.
    fn split(expression: &str) -> (Self, &str) {
        let simple = Self { first: None, separator: ',', named: false, allows_reserved: false };
        let first = expression.chars().next();
        let operator = match first {
            Some('+') => Self { allows_reserved: true, ..simple },
            Some('#') => Self { first, allows_reserved: true, ..simple },
            Some(separator @ ('.' | '/')) => Self { first, separator, ..simple },
            Some(';') => Self { first, separator: ';', named: true, ..simple },
            Some('?' | '&') => Self { first, separator: '&', named: true, ..simple },
            _ => return (simple, expression),
        };
        (operator, &expression[1..])
    }
}

impl UriTemplate {
    /// The template as it was written.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// The names of the variables, in order.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.expressions().map(|(_, variable)| variable.name.as_str())
    }

    /// The names of the variables that a matching URI may leave out.
    pub fn optional_variables(&self) -> impl Iterator<Item = &str> {
        self.expressions()
            .filter(|(operator, _)| operator.first.is_some())
            .map(|(_, variable)| variable.name.as_str())
    }

    fn expressions(&self) -> impl Iterator<Item = (Operator, &Variable)> {
        let expressions = self.parts.iter().filter_map(|part| match part {
            Part::Expression(operator, variables) => Some((*operator, variables)),
            Part::Literal(_) => None,
        });
        expressions.flat_map(|(operator, all)| all.iter().map(move |one| (operator, one)))
    }
}

impl FromStr for UriTemplate {
    type Err = TemplateError;

    fn from_str(source: &str) -> Result<Self, TemplateError> {
        let template = source.to_owned();
        match parts(source) {
            Ok(parts) => Ok(Self { source: template, parts }),
            Err(reason) => Err(TemplateError { template, reason }),
        }
    }
}

impl fmt::Display for UriTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

fn parts(mut rest: &str) -> Result<Vec<Part>, String> {
    let mut parts = Vec::new();
    while !rest.is_empty() {
        if let Some(opened) = rest.strip_prefix('{') {
            let (expression, after) = opened.split_once('}').ok_or("a `{` is never closed")?;
            let (operator, list) = Operator::split(expression);
            let variables = list.split(',').map(variable).collect::<Result<_, _>>()?;
            parts.push(Part::Expression(operator, variables));
            rest = after;
        } else {
            let (literal, after) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            if let Some(bad) =
                literal.chars().find(|&c| c.is_control() || " \"<>\\^`|}".contains(c))
            {
                return Err(format!("{bad:?} must be percent-encoded"));
            }
            parts.push(Part::Literal(literal.to_owned()));
            rest = after;
        }
    }
    Ok(parts)
}

fn variable(spec: &str) -> Result<Variable, String> {
    let (name, explode, prefix) = if let Some((name, length)) = spec.split_once(':') {
        let is_plain = length.len() <= 4 && length.starts_with(|c| matches!(c, '1'..='9'));
        let length = length.parse().ok().filter(|_| is_plain);
        (name, false, Some(length.ok_or(format!("the length in `{spec}` must be from 1 to 9999"))?))
    } else {
        (spec.strip_suffix('*').unwrap_or(spec), spec.ends_with('*'), None)
    };
    let is_word = |word: &str| {
        let fits = |(index, c): (usize, char)| {
            c.is_ascii_alphanumeric() || c == '_' || starts_with_escape(&word[index..])
        };
        !word.is_empty() && word.char_indices().all(fits)
    };
    if !name.split('.').all(is_word) {
        return Err(format!("`{name}` is not a variable name: use letters, digits and `_`"));
    }
    Ok(Variable { name: name.to_owned(), explode, prefix })
}

fn starts_with_escape(text: &str) -> bool {
    matches!(text.as_bytes(), [b'%', a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit())
}
