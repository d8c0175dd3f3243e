//! Reads MLSD, Unix and Windows listings. A line that cannot be read is an error, never a file less.

use chrono::{DateTime, Datelike, Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::names::Names;
use crate::fault::{Fault, Outcome};

#[derive(Debug, PartialEq)]
pub(super) struct Line {
    pub name: String,
    pub shape: Shape,
    pub size: Option<u64>,
    pub modified: Option<DateTime<Utc>>,
    /// `modified` is the file's own, in UTC and to the second.
    pub exact: bool,
    /// The same for every name of one file or folder.
    pub unique: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    File,
    Folder,
    /// The listed folder itself, or its parent.
    Dots,
    Link,
    Special,
}

impl Line {
    fn rough(name: &str, shape: Shape, size: u64, modified: Option<NaiveDateTime>) -> Self {
        let modified = modified.map(|time| time.and_utc());
        Self { name: name.into(), shape, size: Some(size), modified, exact: false, unique: None }
    }

    pub fn is_complete(&self) -> bool {
        self.shape != Shape::File || (self.exact && self.size.is_some())
    }
}

pub(super) fn parse(listing: &[u8], has_facts: bool, names: Names, now: DateTime<Utc>) -> Outcome<Vec<Line>> {
    let mut lines = Vec::new();
    for bytes in listing.split(|byte| *byte == b'\n') {
        let text = names.decode_line(bytes.strip_suffix(b"\r").unwrap_or(bytes))?;
        if text.trim().is_empty() || (!has_facts && is_total(&text)) {
            continue;
        }
        let line = if has_facts { parse_facts(&text) } else { parse_unix(&text, now).or_else(|| parse_windows(&text)) };
        let line = line.ok_or_else(|| Fault::refused(format!("this line of the listing cannot be read: {text}")))?;
        if line.shape != Shape::Dots && !matches!(&*line.name, "." | "..") {
            lines.push(line);
        }
    }
    Ok(lines)
}

/// The first line of `ls -l`.
fn is_total(text: &str) -> bool {
    let count = ["total ", "Total ", "总用量 ", "总计 "].iter().find_map(|word| text.strip_prefix(word));
    count.is_some_and(|count| count.trim().parse::<u64>().is_ok())
}

/// `type=file;size=12;modify=20240102030405; name`
pub(super) fn parse_facts(text: &str) -> Option<Line> {
    // A fact may hold a space, in the target of a link, so the usual ending is tried first.
    let (facts, name) = text.split_once("; ").filter(|(facts, _)| facts.contains('=')).or(text.split_once(' '))?;
    let fact = |wanted: &str| {
        let mut pairs = facts.split(';').filter_map(|fact| fact.split_once('='));
        pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    let shape = match &*fact("type")?.to_lowercase() {
        "file" => Shape::File,
        "dir" => Shape::Folder,
        "cdir" | "pdir" => Shape::Dots,
        other if other.contains("link") => Shape::Link,
        other if other.starts_with("os.") => Shape::Special,
        _ => return None,
    };
    let size = fact("size").map(str::parse).transpose().ok()?;
    let modified = fact("modify").and_then(timestamp);
    let unique = fact("unique").filter(|mark| !mark.is_empty()).map(Into::into);
    // ProFTPD's MLST calls a link a file, and gives the link's own size and time. Only the mode betrays it.
    let exact = modified.is_some() && fact("unix.mode") != Some("0777");
    Some(Line { name: name.into(), shape, size, modified, exact, unique })
}

/// `20240102030405`. A fraction is dropped, because a server may give it for one command and not for another.
pub(super) fn timestamp(text: &str) -> Option<DateTime<Utc>> {
    let seconds = text.split('.').next().filter(|seconds| seconds.len() == 14)?;
    NaiveDateTime::parse_from_str(seconds, "%Y%m%d%H%M%S").ok().map(|time| time.and_utc())
}

/// `-rw-r--r-- 1 owner group 12 Jan  2 03:04 name`. The columns before the size vary, so the date is the anchor.
fn parse_unix(text: &str, now: DateTime<Utc>) -> Option<Line> {
    let (mode, mut rest) = word(text)?;
    let permissions = mode.get(1..10).filter(|flags| flags.chars().all(|flag| "-rwxsStTlL".contains(flag)));
    let shape = match permissions.and(mode.chars().next())? {
        '-' => Shape::File,
        'd' => Shape::Folder,
        'l' => Shape::Link,
        'b' | 'c' | 'p' | 's' | 'D' => Shape::Special,
        _ => return None,
    };
    loop {
        let (column, after) = word(rest)?;
        rest = after;
        if let Ok(size) = column.parse()
            && let Some((modified, name)) = unix_date(rest, now).or_else(|| iso_date(rest))
        {
            let name = name.strip_prefix(' ').filter(|name| !name.is_empty())?;
            let name = name.split_once(" -> ").filter(|_| shape == Shape::Link).map_or(name, |(name, _)| name);
            return Some(Line::rough(name, shape, size, modified));
        }
    }
}

/// `Jan 2 03:04`, `Jan 2 2024`, `2 Jan 2024` or `1月 2 03:04`, and the text after it.
fn unix_date(text: &str, now: DateTime<Utc>) -> Option<(Option<NaiveDateTime>, &str)> {
    let (first, rest) = word(text)?;
    let (second, rest) = word(rest)?;
    let (last, rest) = word(rest)?;
    let day = |text: &str| text.trim_end_matches('日').parse().ok().filter(|day| (1..=31).contains(day));
    let (month, day) = month(first).zip(day(second)).or_else(|| month(second).zip(day(first)))?;
    let modified = if let Ok(time) = NaiveTime::parse_from_str(last, "%H:%M") {
        // With no year, it is the latest such date that is not in the future; eight years reach a 29 February.
        let dates =
            (now.year() - 8..=now.year() + 1).rev().filter_map(|year| NaiveDate::from_ymd_opt(year, month, day));
        dates.map(|date| date.and_time(time)).find(|time| time.and_utc() <= now + TimeDelta::days(1))
    } else {
        let year = Some(last).filter(|year| year.len() == 4)?.parse().ok()?;
        NaiveDate::from_ymd_opt(year, month, day).map(Into::into)
    };
    Some((modified, rest))
}

fn month(text: &str) -> Option<u32> {
    match text.strip_suffix('月') {
        Some(number) => number.parse().ok(),
        None => text.parse::<Month>().ok().map(|month| month.number_from_month()),
    }
}

/// `2024-01-02 03:04`, with or without seconds, and the text after it.
fn iso_date(text: &str) -> Option<(Option<NaiveDateTime>, &str)> {
    let (date, rest) = word(text)?;
    let (time, rest) = word(rest)?;
    Some((Some(NaiveDate::parse_from_str(date, "%Y-%m-%d").ok()?.and_time(clock(time)?)), rest))
}

/// `01-02-24  03:04PM  <DIR>  name` or `01-02-2024  15:04  1,200 name`.
fn parse_windows(text: &str) -> Option<Line> {
    let (date, rest) = word(text)?;
    let (time, rest) = word(rest)?;
    let (size, rest) = word(rest)?;
    let date = date.replace('/', "-");
    let formats = ["%m-%d-%y", "%m-%d-%Y", "%Y-%m-%d", "%d-%m-%Y"];
    let date = formats.iter().find_map(|format| NaiveDate::parse_from_str(&date, format).ok())?;
    let (shape, size, name) = match size {
        "<DIR>" => (Shape::Folder, 0, rest.trim_start()),
        "<JUNCTION>" | "<SYMLINKD>" | "<SYMLINK>" => (Shape::Link, 0, rest.trim_start()),
        _ => (Shape::File, size.replace(',', "").parse().ok()?, rest.strip_prefix(' ')?),
    };
    (!name.is_empty()).then_some(Line::rough(name, shape, size, Some(date.and_time(clock(time)?))))
}

fn clock(text: &str) -> Option<NaiveTime> {
    ["%H:%M", "%I:%M%p", "%H:%M:%S"].iter().find_map(|format| NaiveTime::parse_from_str(text, format).ok())
}

/// The next word, and the text from the space after it.
fn word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches([' ', '\t']);
    (!text.is_empty()).then(|| text.split_at(text.find([' ', '\t']).unwrap_or(text.len())))
}

/// Reads `data` in each format and two encodings. It must not panic.
#[cfg(feature = "fuzzing")]
pub fn fuzz_listing(data: &[u8]) {
    for names in ["UTF-8", "GBK"].into_iter().flat_map(Names::new) {
        for has_facts in [false, true] {
            let lines = parse(data, has_facts, names, DateTime::UNIX_EPOCH).unwrap_or_default();
            assert!(lines.iter().all(|line| !matches!(&*line.name, "." | "..")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(listing: &str, has_facts: bool) -> Outcome<Vec<String>> {
        let now = "2025-03-10T00:00:00Z".parse().unwrap();
        let lines = parse(listing.as_bytes(), has_facts, Names::new("UTF-8").unwrap(), now)?;
        let time = |line: &Line| line.modified.map_or("-".into(), |time| time.format("%F %T").to_string());
        let show = |line: &Line| format!("{:?}|{}|{}|{}", line.shape, line.size.unwrap_or(0), time(line), line.name);
        Ok(lines.iter().map(show).collect())
    }

    #[test]
    fn list_lines_as_servers_print_them() {
        for (line, expected) in [
            ("-rw-r--r--    1 0   0   12 Jan 02 03:04 a.csv", "File|12|2025-01-02 03:04:00|a.csv"),
            ("-rw-r--r--+ 1 etl Domain Users 5 Dec 31 23:59  two  gaps ", "File|5|2024-12-31 23:59:00| two  gaps "),
            ("-rw-r--r--. 1 etl 7 Feb 29 18:56 leap", "File|7|2024-02-29 18:56:00|leap"),
            ("-rw-r--r-- 1 a b 7 Feb 29  2016 1 Jan 2 2020 x", "File|7|2016-02-29 00:00:00|1 Jan 2 2020 x"),
            ("-rw-r--r-- 1 1000 1000 12 Jan 2 2020 sized", "File|12|2020-01-02 00:00:00|sized"),
            ("-rw-r--r-- 1 a b 9 2 Jan 2020 day first", "File|9|2020-01-02 00:00:00|day first"),
            ("-rw-r--r-- 1 a b 9 2024-01-02 03:04 a -> b", "File|9|2024-01-02 03:04:00|a -> b"),
            ("drwxr-xr-x 2 a b 4096 1月 2 03:04 订单", "Folder|4096|2025-01-02 03:04:00|订单"),
            ("lrwxrwxrwx 1 a b 3 Jan 02  2020 new -> old", "Link|3|2020-01-02 00:00:00|new"),
            ("crw-rw-rw- 1 a b 1, 3 Jan 02  2020 null", "Special|3|2020-01-02 00:00:00|null"),
            ("01-02-24  03:04PM       <DIR>          my folder", "Folder|0|2024-01-02 15:04:00|my folder"),
            ("01-02-2024  15:04            1,200 a b.csv", "File|1200|2024-01-02 15:04:00|a b.csv"),
        ] {
            assert_eq!(read(&format!("total 8\r\n{line}\r\n"), false).unwrap(), [expected]);
        }
    }

    #[test]
    fn mlsd_lines_as_servers_print_them() {
        let listing = "type=cdir; /in\r\ntype=dir; ..\r\nType=File;Size=3;Modify=20240102030405.678; a; b\r\n\
                       type=OS.unix=slink:/x y;size=1; link\r\nsize=2;type=file bare\r\n";
        assert_eq!(read(listing, true).unwrap(), ["File|3|2024-01-02 03:04:05|a; b", "Link|1|-|link", "File|2|-|bare"]);
    }

    #[test]
    fn an_unreadable_line_is_quoted() {
        for (line, has_facts) in [("what is this", false), ("-rw-r--r-- 1 a b 12 Jan", false), ("size=1; a", true)] {
            assert!(read(line, has_facts).unwrap_err().reason.ends_with(line));
        }
    }
}
