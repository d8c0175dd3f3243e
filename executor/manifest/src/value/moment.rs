use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, Timelike, Utc};

use super::Zone;

/// One for every byte, so that looking one up needs no bounds check.
const DIGIT_PAIRS: [[u8; 2]; 256] = {
    let (mut pairs, mut number) = ([[0; 2]; 256], 0);
    while number < 100 {
        pairs[number as usize] = [b'0' + number / 10, b'0' + number % 10];
        number += 1;
    }
    pairs
};

/// A valid wall-clock time in the years 0 to 9999, kept as the fields that are read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// A byte for each of month, day, hour, minute and second, below the year. Two whole words stay in registers,
    /// where seven small fields would stall every copy.
    packed: u64,
    /// Its top bit is `LATER`.
    nanosecond: u64,
}

/// The second time that the clocks showed this, as summer time ended.
const LATER: u64 = 1 << 63;

impl Moment {
    /// Its fields stand in for those that a text lacks.
    pub const EPOCH: Self = Self { packed: 1970 << 40 | 1 << 32 | 1 << 24, nanosecond: 0 };

    /// From year, month, day, hour, minute and second.
    #[inline(always)]
    pub fn new(fields: [u16; 6], nanosecond: u32) -> Option<Self> {
        let [year, month, day, hour, minute, second] = fields;
        let valid = year <= 9999
            && hour < 24
            && minute < 60
            && second < 60
            && nanosecond < 1_000_000_000
            && (matches!((month, day), (1..=12, 1..=28))
                || NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()).is_some());
        let packed = fields.iter().fold(0, |packed, &field| packed << 8 | u64::from(field));
        valid.then_some(Self { packed, nanosecond: nanosecond.into() })
    }

    #[inline(always)]
    pub fn fields(self) -> [u16; 6] {
        let [.., month, day, hour, minute, second] = self.packed.to_be_bytes();
        [(self.packed >> 40) as u16, month.into(), day.into(), hour.into(), minute.into(), second.into()]
    }

    /// The century, the year of the century and the other fields, as two digits each.
    #[inline(always)]
    pub(super) fn digit_pairs(self) -> [[u8; 2]; 7] {
        let [year, month, day, hour, minute, second] = self.fields();
        let pair = |number: u16| DIGIT_PAIRS[usize::from(number as u8)];
        [pair(year / 100), pair(year % 100), pair(month), pair(day), pair(hour), pair(minute), pair(second)]
    }

    #[inline]
    pub fn nanosecond(self) -> u32 {
        self.nanosecond as u32
    }

    #[inline]
    pub fn from_clock(clock: NaiveDateTime) -> Option<Self> {
        let (date, time) = (clock.date(), clock.time());
        let (year, month, day) = (date.year().try_into().ok()?, date.month() as u16, date.day() as u16);
        Self::new([year, month, day, time.hour() as u16, time.minute() as u16, time.second() as u16], time.nanosecond())
    }

    /// What the clocks of `zone` show at an instant.
    pub fn of_instant(instant: DateTime<Utc>, zone: Zone) -> Option<Self> {
        let clock = instant.naive_utc().checked_add_offset(*zone.at(instant).offset())?;
        let is_later = matches!(zone, Zone::Named(_)) && zone.instant(clock) != instant;
        Self::from_clock(clock).map(|it| Self { nanosecond: it.nanosecond | if is_later { LATER } else { 0 }, ..it })
    }

    /// When the clocks of `zone` show this.
    pub fn instant(self, zone: Zone) -> DateTime<FixedOffset> {
        zone.occurrence(self.clock(), self.nanosecond & LATER != 0)
    }

    #[inline]
    pub fn is_midnight(self) -> bool {
        self.packed & 0xff_ffff == 0 && self.nanosecond() == 0
    }

    /// The days from 1970-01-01 to its own, in today's calendar.
    #[inline]
    pub fn days(self) -> i32 {
        let [year, month, day, ..] = self.fields().map(u32::from);
        // From a March 400 years before the year 0, so that a leap day ends its year.
        let (year, month) = (year + 400 - u32::from(month < 3), (month + 9) % 12);
        (year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day) as i32 - 865_566
    }

    /// The seconds from 1970-01-01 00:00:00 on the same clock.
    #[inline]
    pub fn seconds(self) -> i64 {
        let [.., hour, minute, second] = self.fields().map(i64::from);
        i64::from(self.days()) * 86_400 + hour * 3600 + minute * 60 + second
    }

    /// Writes `2024-01-02 03:04:05`, and three, six or nine digits of any fraction, as chrono does.
    #[inline]
    pub fn write_in_full(self, text: &mut [u8; 29]) -> &[u8] {
        *text = *b"0000-00-00 00:00:00.000000000";
        for (at, pair) in [0, 2, 5, 8, 11, 14, 17].into_iter().zip(self.digit_pairs()) {
            text[at..at + 2].copy_from_slice(&pair);
        }
        if self.nanosecond() == 0 {
            return &text[..19];
        }
        let mut rest = self.nanosecond();
        for digit in text[20..].iter_mut().rev() {
            (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
        let needless = [1_000, 1_000_000].iter().filter(|&&unit| self.nanosecond().is_multiple_of(unit)).count();
        &text[..29 - 3 * needless]
    }

    /// For a temporary file.
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.packed) << 64 | u128::from(self.nanosecond)).to_le_bytes()
    }

    /// From what `to_bytes` gave.
    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_le_bytes(bytes);
        Self { packed: (both >> 64) as u64, nanosecond: both as u64 }
    }

    pub fn clock(self) -> NaiveDateTime {
        let [year, month, day, hour, minute, second] = self.fields().map(u32::from);
        NaiveDate::from_ymd_opt(year as i32, month, day)
            .and_then(|date| date.and_hms_nano_opt(hour, minute, second, self.nanosecond()))
            .expect("a moment is checked when it is made")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_full_form_is_chronos() {
        for nanosecond in [0, 5, 5_000, 120_000_000, 999_999_999] {
            let moment = Moment::new([987, 6, 15, 4, 30, 21], nanosecond).unwrap();
            assert_eq!(moment.write_in_full(&mut [0; 29]), moment.clock().to_string().as_bytes());
        }
    }
}

#[test]
fn seconds_are_those_of_the_calendar() {
    for seconds in (-62_167_219_200..253_402_300_800).step_by(9_999_991) {
        let clock = DateTime::from_timestamp(seconds, 0).unwrap().naive_utc();
        assert_eq!(Moment::from_clock(clock).unwrap().seconds(), seconds);
    }
}
