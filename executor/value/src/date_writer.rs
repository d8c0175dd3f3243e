use std::io::Write;

use chrono::format::Item;

use crate::layout::{FixedLayout, parse_pattern};
use crate::{Moment, Zone};

/// A stand-in for a pattern. It writes `2024-01-02` for a day, else `2024-01-02 03:04:05` and any fraction. The
/// second occurrence of a time that the clocks show twice also gets its offset.
pub const IN_FULL: &str = "full";

/// Prints dates in one pattern, compiled once.
#[derive(Clone, Debug)]
pub struct DateWriter {
    items: Vec<Item<'static>>,
    layout: Option<FixedLayout>,
    zone: Zone,
    needs_escaping: bool,
    in_full: bool,
}

impl DateWriter {
    pub fn new(pattern: &str, zone: Zone) -> Result<Self, String> {
        let items = parse_pattern(pattern)?;
        // Some items only parse; finding that out here keeps `write` infallible.
        let sample = zone.at(chrono::DateTime::UNIX_EPOCH);
        let mut text = String::new();
        let printed = sample.format_with_items(items.iter()).write_to(&mut text);
        printed.map_err(|_| format!("dates cannot be written as `{pattern}`"))?;
        let needs_escaping = text.contains(|c: char| c.is_ascii_control() || matches!(c, '"' | '\\'));
        let in_full = pattern == IN_FULL;
        Ok(Self { layout: FixedLayout::of(&items).filter(|_| !in_full), items, zone, needs_escaping, in_full })
    }

    /// Whether the pattern holds a quote, a backslash or a control character.
    pub fn needs_escaping(&self) -> bool {
        self.needs_escaping
    }

    #[inline]
    pub fn write(&self, moment: Moment, out: &mut Vec<u8>) {
        match &self.layout {
            Some(layout) => layout.write(moment, out),
            None if self.in_full => {
                write_in_full(moment, out);
                if moment.is_repeated() {
                    write!(out, "{}", moment.instant(self.zone).offset()).ok();
                }
            }
            None => self.write_generally(moment, out),
        }
    }

    pub fn write_day(&self, day: Moment, out: &mut Vec<u8>) {
        if self.in_full { out.extend_from_slice(&day.write_in_full(&mut [0; 29])[..10]) } else { self.write(day, out) }
    }

    fn write_generally(&self, moment: Moment, out: &mut Vec<u8>) {
        let clock = moment.clock();
        let offset = self.zone.offset_of(clock, moment.is_repeated());
        let date = Some(clock.date());
        let time = Some(clock.time());
        let text = chrono::format::DelayedFormat::new_with_offset(date, time, &offset, self.items.iter());
        write!(out, "{text}").expect("the pattern was tried when it was compiled");
    }
}

/// Writes straight into `out`, since copying bytes that were just written in pairs stalls the processor.
#[inline]
fn write_in_full(moment: Moment, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 29]);
    let length = moment.write_in_full(out.last_chunk_mut().expect("just added")).len();
    out.truncate(start + length);
}

#[cfg(test)]
mod tests {
    use crate::*;

    #[test]
    fn a_time_in_a_skipped_hour_has_the_old_offset() {
        let writer = DateWriter::new("%H:%M%z %s", "America/New_York".parse().unwrap()).unwrap();
        let mut text = Vec::new();
        writer.write(Moment::new([2024, 3, 10, 2, 30, 0], 0).unwrap(), &mut text);
        assert_eq!(text, b"02:30-0500 1710055800");
    }

    #[test]
    fn the_fast_path_writes_what_chrono_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        for pattern in ["%Y-%m-%d %H:%M:%S", "%Y%m%d", "%d/%m/%Y %H.%M.%S.%3f", "%Y年%m月", "%H:%M %%"] {
            let writer = DateWriter::new(pattern, Zone::default()).unwrap();
            assert!(writer.layout.is_some(), "{pattern}");
            for _ in 0..500 {
                let fields = [0..10_000, 1..13, 1..29, 0..24, 0..60, 0..60].map(|range| random.u16(range));
                let moment = Moment::new(fields, random.u32(..1_000_000_000)).unwrap();
                let mut fast = Vec::new();
                let mut general = Vec::new();
                writer.write(moment, &mut fast);
                writer.write_generally(moment, &mut general);
                assert_eq!(fast, general, "{pattern}");
            }
        }
    }
}
