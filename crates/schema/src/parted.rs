//! Sets aside the members of an object that are too large to be made trees of.

use compere_types::{RawJson, RawObject, TreeLimit};

/// The members of an object, by whether their trees fit in [`TreeLimit::REQUEST`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Parted {
    /// Those that fit, all together.
    pub small: RawObject,
    /// The rest.
    pub large: RawObject,
}

impl Parted {
    /// Parts `json`, if it is an object.
    pub fn of(json: &RawJson) -> Option<Self> {
        let members = json.members().ok().filter(|_| json.is_object())?;
        let mut room = TreeLimit::REQUEST;
        let members = members.iter().map(|(key, value)| (key, value.clone()));
        let (small, large): (Vec<_>, Vec<_>) =
            members.partition(|(_, value)| room.take(value.as_str()));
        Some(Self { small: small.into_iter().collect(), large: large.into_iter().collect() })
    }
}
