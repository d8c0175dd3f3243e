use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

/// A valid wall-clock time in the years 0 to 9999, kept as the fields that are read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Year, month, day, hour, minute, second.
    pub(super) fields: [u16; 6],
    pub(super) nanosecond: u32,
}

impl Moment {
    /// The fields of 1970-01-01 00:00:00, which stand in for those that a text lacks.
    pub(super) const EPOCH_FIELDS: [u16; 6] = [1970, 1, 1, 0, 0, 0];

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

    pub fn clock(self) -> NaiveDateTime {
        let [year, month, day, hour, minute, second] = self.fields.map(u32::from);
        NaiveDate::from_ymd_opt(year as i32, month, day)
            .and_then(|date| date.and_hms_nano_opt(hour, minute, second, self.nanosecond))
            .expect("a moment is checked when it is made")
    }
}
