use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike, Utc};

use super::Zone;

/// A valid wall-clock time in the years 0 to 9999, kept as the fields that are read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Year, month, day, hour, minute, second.
    pub(super) fields: [u16; 6],
    pub(super) nanosecond: u32,
}

impl Moment {
    /// Its fields stand in for those that a text lacks.
    pub const EPOCH: Self = Self { fields: [1970, 1, 1, 0, 0, 0], nanosecond: 0 };

    #[inline]
    pub(super) fn new(fields: [u16; 6], nanosecond: u32) -> Option<Self> {
        let [year, month, day, hour, minute, second] = fields;
        let valid = year <= 9999
            && hour < 24
            && minute < 60
            && second < 60
            && nanosecond < 1_000_000_000
            && NaiveDate::from_ymd_opt(year.into(), month.into(), day.into()).is_some();
        valid.then_some(Self { fields, nanosecond })
    }

    pub fn from_clock(clock: NaiveDateTime) -> Option<Self> {
        let [month, day, hour, minute, second] =
            [clock.month(), clock.day(), clock.hour(), clock.minute(), clock.second()].map(|field| field as u16);
        Self::new([clock.year().try_into().ok()?, month, day, hour, minute, second], clock.nanosecond())
    }

    /// What the clocks of `zone` show at an instant.
    pub fn of_instant(instant: DateTime<Utc>, zone: Zone) -> Option<Self> {
        Self::from_clock(instant.naive_utc().checked_add_offset(*zone.at(instant).offset())?)
    }

    /// Writes `2024-01-02 03:04:05`, and three, six or nine digits of any fraction, as chrono does.
    pub fn write_in_full(self, text: &mut [u8; 29]) -> &[u8] {
        *text = *b"0000-00-00 00:00:00.000000000";
        let [year, month, day, hour, minute, second] = self.fields.map(u32::from);
        let places = [(0..4, year), (5..7, month), (8..10, day), (11..13, hour), (14..16, minute), (17..19, second)];
        let mut write = |(place, mut number): (std::ops::Range<usize>, u32)| {
            for digit in text[place].iter_mut().rev() {
                (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
            }
        };
        places.into_iter().for_each(&mut write);
        if self.nanosecond == 0 {
            return &text[..19];
        }
        write((20..29, self.nanosecond));
        let needless = [1_000, 1_000_000].iter().filter(|&&unit| self.nanosecond.is_multiple_of(unit)).count();
        &text[..29 - 3 * needless]
    }

    pub fn clock(self) -> NaiveDateTime {
        let [year, month, day, hour, minute, second] = self.fields.map(u32::from);
        NaiveDate::from_ymd_opt(year as i32, month, day)
            .and_then(|date| date.and_hms_nano_opt(hour, minute, second, self.nanosecond))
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
