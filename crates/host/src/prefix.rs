//! The prefix that keeps one server's names apart from another's.

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Prefix(String);

impl Prefix {
    /// `name` and `_`. Model APIs refuse a tool name with any other sign than `_` or `-`.
    pub(crate) fn new(name: &str) -> Self {
        let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        Self(name.chars().map(safe).chain(['_']).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn add(&self, name: &str) -> String {
        [&self.0, name].concat()
    }

    pub(crate) fn strip<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.0)
    }
}
