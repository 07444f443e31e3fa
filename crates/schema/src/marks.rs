//! Keywords of our own, which steer the making of a schema and are never sent.

/// On a property: it may be left out, and `null` means something else.
pub(crate) const KEEPS_NULL: &str = "x-compere-keeps-null";
/// On an object or an enum: the name that each alias stands for.
pub(crate) const ALIASES: &str = "x-compere-aliases";
/// On a plain parameter: the rules that its attributes name. The macros write this.
pub(crate) const RULES: &str = "x-compere-rules";
