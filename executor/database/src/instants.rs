//! Instants in the spelling of [`rows`](crate::rows), for engines that keep them as numbers.

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveTime, Utc};
use consign_value::{Moment, Zone};

fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + u32::from(digit - b'0')))
}

pub fn read_day(text: &[u8]) -> Option<NaiveDate> {
    let [year @ .., b'-', m1, m2, b'-', d1, d2] = text.first_chunk::<10>()? else { return None };
    NaiveDate::from_ymd_opt(number(year)? as i32, number(&[*m1, *m2])?, number(&[*d1, *d2])?)
}

/// Reads the commonest spelling alone: `2024-03-01 08:30:00`, and up to six digits of a fraction. Not the year 0.
#[inline]
pub fn read_timestamp(text: &[u8]) -> Option<Moment> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, b' ', _, _, b':', _, _, b':', _, _, fraction @ ..] = text else {
        return None;
    };
    let nanosecond = match fraction {
        [] => 0,
        [b'.', digits @ ..] if (1..=6).contains(&digits.len()) => number(digits)? * 10u32.pow(9 - digits.len() as u32),
        _ => return None,
    };
    let pair = |at: usize| number(&text[at..at + 2]).map(|number| number as u16);
    let year = Some(pair(0)? * 100 + pair(2)?).filter(|&year| year > 0)?;
    Moment::new([year, pair(5)?, pair(8)?, pair(11)?, pair(14)?, pair(17)?], nanosecond)
}

/// Reads a day, a timestamp or an instant. The first two are taken to be in `zone`.
pub fn read(text: &[u8], zone: Zone) -> Option<DateTime<Utc>> {
    let day = read_day(text)?;
    let Some(([b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2], rest)) = text[10..].split_first_chunk() else {
        return (text.len() == 10).then(|| zone.instant(day.and_time(NaiveTime::MIN)).to_utc());
    };
    let rest = rest.strip_prefix(b".").unwrap_or(rest);
    let (fraction, offset) = rest.split_at(rest.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count());
    let nanosecond = number(fraction)? * 10u32.pow(9 - fraction.len() as u32);
    let clock = day.and_hms_nano_opt(number(&[*h1, *h2])?, number(&[*m1, *m2])?, number(&[*s1, *s2])?, nanosecond)?;
    let seconds = match offset {
        [] => return Some(zone.instant(clock).to_utc()),
        b"Z" => 0,
        [sign @ (b'+' | b'-'), parts @ ..] if parts.len() % 3 == 2 && parts.len() <= 8 => {
            let seconds =
                parts.chunks(3).zip([3600, 60, 1]).map(|(part, unit)| Some(number(&part[..2])? as i32 * unit));
            seconds.sum::<Option<i32>>()? * if *sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    Some(clock.checked_sub_offset(FixedOffset::east_opt(seconds)?)?.and_utc())
}

/// Writes an instant in UTC. `None` if it is beyond the years 1 to 9999.
pub fn write(instant: DateTime<Utc>, out: &mut Vec<u8>) -> Option<()> {
    out.extend_from_slice(Moment::from_clock(instant.naive_utc())?.write_in_full(&mut [0; 29]));
    out.extend_from_slice(b"+00:00");
    Some(())
}
