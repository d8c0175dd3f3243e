//! Reads a number that has a plain form, eight digits at a time.

use super::plain_form::{WINDOW, point};

/// A number of up to 18 bytes, as `digits` times ten to the power of minus `places`.
pub struct PlainNumber {
    pub is_negative: bool,
    pub digits: u64,
    /// How many digits stand before the point, and how many after it.
    pub whole: usize,
    pub places: usize,
}

pub const POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl PlainNumber {
    /// Reads what has the form `Double`.
    #[inline(always)]
    pub fn read(window: &[u8; WINDOW], length: usize) -> Option<Self> {
        let point = point(window, length)?;
        let sign = usize::from(window[0] == b'-');
        let whole = point - sign;
        let mut digits = number(window, sign, whole);
        let places = length.saturating_sub(point + 1);
        if places > 0 {
            digits = digits * POWERS_OF_TEN[places] + number(window, point + 1, places);
        }
        Some(Self { is_negative: sign == 1, digits, whole, places })
    }
}

/// The value of `count` digits from `start`, at least one.
#[inline(always)]
pub(super) fn number(window: &[u8; WINDOW], start: usize, count: usize) -> u64 {
    let group = |at: usize, count: usize| {
        let word = u64::from_le_bytes(*window[at.min(WINDOW - 8)..].first_chunk().expect("within the window"));
        let word = (word & 0x0f0f_0f0f_0f0f_0f0f) << (64 - 8 * count);
        let pairs = (word.wrapping_mul(10) + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        (fours & 0xffff) * 10_000 + (fours >> 32)
    };
    let first = (count - 1) % 8 + 1;
    let mut value = group(start, first);
    let mut at = start + first;
    while at < start + count {
        value = value * 100_000_000 + group(at, 8);
        at += 8;
    }
    value
}
