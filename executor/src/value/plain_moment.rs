//! Reads a date that has a plain form, with or without a fraction of a second.

use consign_value::Moment;

use super::plain_form::{CLOCK_LENGTH, PlainForm, WINDOW, digits};
use super::plain_number::{POWERS_OF_TEN, number};

/// `None` if the first `length` bytes are not a date of this form.
#[inline(always)]
pub fn plain_moment(form: PlainForm, window: &[u8; WINDOW], length: usize) -> Option<Moment> {
    let PlainForm::Date { fractions, .. } = form else { return None };
    let nanosecond = match length {
        ..=CLOCK_LENGTH if form.fits(window, length) => 0,
        _ if PlainForm::ANY_DATE.fits(window, CLOCK_LENGTH) => fraction(fractions, window, length)?,
        _ => return None,
    };
    let pair = |at: usize| u16::from(window[at] & 0xf) * 10 + u16::from(window[at + 1] & 0xf);
    let [hour, minute, second] = if length == 10 { [0; 3] } else { [pair(11), pair(14), pair(17)] };
    Moment::new([pair(0) * 100 + pair(2), pair(5), pair(8), hour, minute, second], nanosecond)
}

/// The nanoseconds in a point and digits after the seconds, if `fractions` allows so many digits.
#[inline(always)]
fn fraction(fractions: u16, window: &[u8; WINDOW], length: usize) -> Option<u32> {
    let start = CLOCK_LENGTH + 1;
    let places = length.checked_sub(start).filter(|&places| places <= 9 && fractions >> places & 1 == 1)?;
    let has_digits = (digits(window, length) >> start).trailing_ones() as usize >= places;
    if window[CLOCK_LENGTH] != b'.' || !has_digits {
        return None;
    }
    Some((number(window, start, places) * POWERS_OF_TEN[9 - places]) as u32)
}
