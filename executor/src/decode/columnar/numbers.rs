//! Formats the usual numbers eight digits at a time, each in a slot of its own, so that nothing is copied or measured.
//! Each function returns where the text lies in its slot, or `None` for a number that it leaves to a library.

use std::ops::Range;

use crate::value::POWERS_OF_TEN;

/// Room for a sign, sixteen digits, a point and eight more digits.
pub type Slot = [u8; 32];
const POINT: usize = 17;
const ZEROS: u64 = 0x3030_3030_3030_3030;
const EIGHT_DIGITS: u64 = 100_000_000;

#[inline(always)]
pub fn integer(number: i64, slot: &mut Slot) -> Option<Range<usize>> {
    Some(whole(number < 0, number.unsigned_abs(), slot)?..POINT)
}

#[inline(always)]
pub fn decimal(unscaled: i128, scale: usize, slot: &mut Slot) -> Option<Range<usize>> {
    let size = u64::try_from(unscaled.unsigned_abs()).ok().filter(|_| (1..=8).contains(&scale))?;
    let start = whole(unscaled < 0, size / POWERS_OF_TEN[scale], slot)?;
    fraction(size % POWERS_OF_TEN[scale] * POWERS_OF_TEN[8 - scale], slot);
    Some(start..POINT + 1 + scale)
}

/// Takes a double that was read from at most six places and fifteen digits. No shorter text gives the same double.
#[inline(always)]
pub fn double(number: f64, slot: &mut Slot) -> Option<Range<usize>> {
    let size = number.abs();
    let millionths = (size * 1e6 + 0.5) as i64;
    if !(1e-3..1e9).contains(&size) || millionths as f64 / 1e6 != size {
        return None;
    }
    let start = whole(number < 0.0, millionths as u64 / 1_000_000, slot)?;
    let digits = fraction(millionths as u64 % 1_000_000 * 100, slot);
    // One zero stays after the point.
    Some(start..POINT + 9 - (digits | 1).leading_zeros() as usize / 8)
}

/// Writes the digits before the point, and returns where they start.
#[inline(always)]
fn whole(is_negative: bool, size: u64, slot: &mut Slot) -> Option<usize> {
    let low = digits(size % EIGHT_DIGITS);
    slot[POINT - 8..POINT].copy_from_slice(&(low | ZEROS).to_le_bytes());
    let start = if size < EIGHT_DIGITS {
        POINT - 8 + (low | 1 << 56).trailing_zeros() as usize / 8
    } else if size < EIGHT_DIGITS * EIGHT_DIGITS {
        let high = digits(size / EIGHT_DIGITS);
        slot[1..POINT - 8].copy_from_slice(&(high | ZEROS).to_le_bytes());
        1 + high.trailing_zeros() as usize / 8
    } else {
        return None;
    };
    slot[start - 1] = b'-';
    Some(start - usize::from(is_negative))
}

/// Writes the point and eight digits, and returns those as `digits` does.
#[inline(always)]
fn fraction(hundred_millionths: u64, slot: &mut Slot) -> u64 {
    let digits = digits(hundred_millionths);
    slot[POINT] = b'.';
    slot[POINT + 1..POINT + 9].copy_from_slice(&(digits | ZEROS).to_le_bytes());
    digits
}

/// The eight digits of a number, each in a byte, with the first in the lowest.
#[inline(always)]
fn digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    // Multiplying and shifting divides every lane at once: by 100, and then by 10.
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

#[test]
fn numbers_are_written_as_the_libraries_write_them() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut slot = Slot::default();
    let mut doubles = 0;
    for _ in 0..200_000 {
        let number = random.i64(..) >> random.u8(..64);
        match integer(number, &mut slot) {
            Some(text) => assert_eq!(slot[text], *number.to_string().as_bytes()),
            None => assert!(number.unsigned_abs() >= 10u64.pow(16)),
        }
        let scale = random.usize(1..=8);
        if let Some(text) = decimal(number.into(), scale, &mut slot) {
            let (size, unit) = (number.unsigned_abs(), POWERS_OF_TEN[scale]);
            let sign = if number < 0 { "-" } else { "" };
            assert_eq!(slot[text], *format!("{sign}{}.{:0scale$}", size / unit, size % unit).as_bytes());
        }
        let number = number as f64 / POWERS_OF_TEN[scale - 1] as f64;
        if let Some(text) = double(number, &mut slot) {
            assert_eq!(slot[text], *zmij::Buffer::new().format(number).as_bytes());
            doubles += 1;
        }
    }
    assert!(doubles > 50_000);
}
