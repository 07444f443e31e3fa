//! Compares JSON numbers, with no integer rounded.

use std::cmp::Ordering;
use std::fmt;

use crate::canonical::Decimal;

#[derive(Debug, Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// What is no number reads as one that fits no limit.
    pub(super) fn read(text: &str) -> Self {
        match text.parse() {
            Ok(integer) => Self::Integer(integer),
            Err(_) => Self::Float(text.parse().unwrap_or(f64::NAN)),
        }
    }

    /// Whether the number in `text` has no fraction, as `1.0` has none.
    pub(super) fn is_integer(text: &str) -> bool {
        text.bytes().skip(1).all(|byte| byte.is_ascii_digit())
            || Decimal::read(text).is_some_and(|number| number.power >= 0)
    }

    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(this), Self::Integer(other)) => Some(this.cmp(&other)),
            (Self::Float(this), Self::Float(other)) => this.partial_cmp(&other),
            (Self::Float(_), Self::Integer(_)) => Some(other.compare(self)?.reverse()),
            // Rounding keeps any order but equality, and a float that equals a rounded integer is whole.
            (Self::Integer(this), Self::Float(other)) => {
                Some((this as f64).partial_cmp(&other)?.then(this.cmp(&(other as i128))))
            }
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(integer) => integer.fmt(f),
            Self::Float(float) => serde_json::Value::from(*float).fmt(f),
        }
    }
}

/// The operand of `multipleOf`. It is kept in decimal, where 0.07 is a multiple of 0.01.
#[derive(Debug)]
pub(super) struct Multiple {
    pub(super) text: String,
    digits: u64,
    power: i128,
}

impl Multiple {
    pub(super) fn of(text: &str) -> Option<Self> {
        let Decimal { digits, power, .. } = Decimal::read(text)?;
        Some(Self { text: text.into(), digits: digits.parse().ok()?, power })
    }

    pub(super) fn divides(&self, text: &str) -> bool {
        let Some(number) = Decimal::read(text) else { return false };
        if number.digits.is_empty() || number.power < self.power {
            return number.digits.is_empty();
        }
        // A `u64` has fewer factors of 2 or 5 than this, so more zeros change nothing.
        let zeros = (number.power - self.power).min(u64::BITS.into()) as usize;
        let digits = number.digits.bytes().chain(std::iter::repeat_n(b'0', zeros));
        let remainder = |so_far: u128, digit: u8| {
            (10 * so_far + u128::from(digit.wrapping_sub(b'0'))) % u128::from(self.digits)
        };
        digits.fold(0, remainder) == 0
    }
}
