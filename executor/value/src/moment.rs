use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, Timelike, Utc};

use crate::Zone;

/// The two digits of each number below 100. There are 256 entries, so that indexing by a byte needs no bounds check.
const DIGIT_PAIRS: [[u8; 2]; 256] = {
    let mut pairs = [[0; 2]; 256];
    let mut number = 0;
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
    /// The nanosecond, with `LATER` in the top bit.
    nanosecond: u64,
}

/// Marks the second occurrence of a time that the clocks show twice, when summer time ends.
const LATER: u64 = 1 << 63;

/// The days to 1970 from 1 March, 400 years before the year 0. Counted from there, a leap day ends its year.
const DAYS_TO_1970: i64 = 865_565;

impl Moment {
    /// 1970-01-01 00:00:00, which supplies the fields that a text lacks.
    pub const EPOCH: Self = Self { packed: 1970 << 40 | 1 << 32 | 1 << 24, nanosecond: 0 };

    /// Builds a moment from year, month, day, hour, minute and second.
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
        valid.then_some(Self::pack(fields.map(u32::from), nanosecond))
    }

    #[inline(always)]
    fn pack(fields: [u32; 6], nanosecond: u32) -> Self {
        let packed = fields.iter().fold(0, |packed, &field| packed << 8 | u64::from(field));
        Self { packed, nanosecond: nanosecond.into() }
    }

    #[inline(always)]
    pub fn fields(self) -> [u16; 6] {
        let [.., month, day, hour, minute, second] = self.packed.to_be_bytes();
        [(self.packed >> 40) as u16, month.into(), day.into(), hour.into(), minute.into(), second.into()]
    }

    /// The century, the year of the century and the other fields, as two digits each.
    #[inline(always)]
    pub(crate) fn digit_pairs(self) -> [[u8; 2]; 7] {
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
        let date = clock.date();
        let time = clock.time();
        let year = date.year().try_into().ok()?;
        let month = date.month() as u16;
        let day = date.day() as u16;
        Self::new([year, month, day, time.hour() as u16, time.minute() as u16, time.second() as u16], time.nanosecond())
    }

    /// The reverse of `seconds`.
    #[inline(always)]
    pub fn from_seconds(seconds: i64, nanosecond: u32) -> Option<Self> {
        let since = u64::try_from(seconds.checked_add(DAYS_TO_1970 * 86_400)?).ok().filter(|since| since >> 40 == 0)?;
        let quarters = 4 * (since / 86_400) as u32 + 3;
        let time = (since % 86_400) as u32;
        let century = quarters / 146_097;
        let quarters = (quarters % 146_097) | 3;
        let year = 100 * century + quarters / 1461;
        let day = quarters % 1461 / 4;
        let month = (5 * day + 2) / 153;
        let year = (year + month / 10).checked_sub(400)?;
        let day = day - (153 * month + 2) / 5 + 1;
        let fields = [year, (month + 2) % 12 + 1, day, time / 3600, time / 60 % 60, time % 60];
        (year <= 9999 && nanosecond < 1_000_000_000).then(|| Self::pack(fields, nanosecond))
    }

    /// What the clocks of `zone` show at an instant.
    pub fn of_instant(instant: DateTime<Utc>, zone: Zone) -> Option<Self> {
        let clock = instant.naive_utc().checked_add_offset(*zone.at(instant).offset())?;
        let is_later = matches!(zone, Zone::Named(_)) && zone.instant(clock) != instant;
        Self::from_clock(clock).map(|it| Self { nanosecond: it.nanosecond | if is_later { LATER } else { 0 }, ..it })
    }

    /// Whether the clocks show this time twice, and this is the second time.
    #[inline]
    pub fn is_repeated(self) -> bool {
        self.nanosecond & LATER != 0
    }

    /// The instant at which the clocks of `zone` show this moment.
    pub fn instant(self, zone: Zone) -> DateTime<FixedOffset> {
        zone.occurrence(self.clock(), self.is_repeated())
    }

    /// The clock and the offset of the moment's instant. A time in a skipped hour moves on by that hour.
    #[inline]
    pub fn with_offset(self, zone: Zone) -> (Self, FixedOffset) {
        if let Zone::Fixed(offset) = zone {
            return (self, offset);
        }
        let instant = self.instant(zone);
        (Self::from_clock(instant.naive_local()).unwrap_or(self), *instant.offset())
    }

    #[inline]
    pub fn is_midnight(self) -> bool {
        self.packed & 0xff_ffff == 0 && self.nanosecond() == 0
    }

    /// The days since 1970-01-01, in the Gregorian calendar.
    #[inline]
    pub fn days(self) -> i32 {
        let [year, month, day, ..] = self.fields().map(u32::from);
        let year = year + 400 - u32::from(month < 3);
        let month = (month + 9) % 12;
        (year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day) as i32 - 1 - DAYS_TO_1970 as i32
    }

    /// The seconds from 1970-01-01 00:00:00 on the same clock.
    #[inline]
    pub fn seconds(self) -> i64 {
        let [.., hour, minute, second] = self.fields().map(i64::from);
        i64::from(self.days()) * 86_400 + hour * 3600 + minute * 60 + second
    }

    /// Writes `2024-01-02 03:04:05`, and three, six or nine digits of any fraction, as chrono does.
    #[inline(always)]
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
            *digit = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        let needless = [1_000, 1_000_000].iter().filter(|&&unit| self.nanosecond().is_multiple_of(unit)).count();
        &text[..29 - 3 * needless]
    }

    /// Serializes the moment for a temporary file.
    #[inline]
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.packed) << 64 | u128::from(self.nanosecond)).to_le_bytes()
    }

    /// The reverse of `to_bytes`.
    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_le_bytes(bytes);
        Self { packed: (both >> 64) as u64, nanosecond: both as u64 }
    }

    /// Cuts the fraction of a second to `digits` places.
    pub fn truncated(self, digits: u8) -> Self {
        let cut = self.nanosecond() % 10u32.pow(9 - u32::from(digits.min(9)));
        Self { nanosecond: self.nanosecond - u64::from(cut), ..self }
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
    use crate::*;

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
    let every_day = (-62_170_000_000..253_410_000_000).step_by(86_399);
    for seconds in every_day.chain([i64::MIN, i64::MAX, 1 << 40, 1 << 41]) {
        let clock = DateTime::from_timestamp(seconds, 7).map(|time| time.naive_utc());
        assert_eq!(Moment::from_seconds(seconds, 7), clock.and_then(Moment::from_clock));
    }
}
