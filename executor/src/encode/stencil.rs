//! The fast path of every text output: a line as fixed bytes around fields that are checked and copied, never parsed.
//! It declines any record that is not plain, and the general path then takes that record.

use consign_manifest::value::{DateWriter, Moment};

use crate::value::{Shape, WINDOW};

/// What the bytes of a field call for. A field's `needs` are those of all its bytes.
pub const QUOTES: u8 = 1;
pub const GENERAL_PATH: u8 = 2;
pub const NULL: u8 = 4;

/// Where a field stands in its text. Any quote in it is doubled.
#[derive(Clone, Copy, Default)]
pub struct Field {
    pub start: usize,
    pub length: usize,
    pub needs: u8,
}

#[derive(Clone, Copy)]
pub enum Filling<'a> {
    Field(usize, Shape),
    Constant(&'a [u8]),
}

pub struct Stencil {
    /// By byte. Only control characters, `"` and `special` need anything.
    pub needs: [u8; 256],
    pub special: u8,
    pub is_json: bool,
    /// Unset: a record with a null or an empty text is declined.
    null: Option<Vec<u8>>,
    /// A line that starts with one of these is declined.
    pub(super) guarded_starts: [Option<u8>; 3],
    slots: Vec<Slot>,
    /// What stands after the last slot.
    rest: Vec<u8>,
}

struct Slot {
    /// Padded by a window, and the length without that.
    before: (Vec<u8>, usize),
    field: usize,
    shape: Shape,
    is_quoted: bool,
    /// How much of `2013-11-22 14:35:46.000` a date is written with.
    date_length: usize,
}

impl Stencil {
    /// `need` is that of a line break, and of `special`.
    pub(super) fn new(special: u8, need: u8, is_json: bool, null: Option<&[u8]>) -> Self {
        let needs = std::array::from_fn(|byte| match byte as u8 {
            b'\r' | b'\n' | b'"' => need,
            byte if byte == special || (is_json && byte < 0x20) => need,
            _ => 0,
        });
        Self {
            needs,
            special,
            is_json,
            null: null.map(Vec::from),
            guarded_starts: [None; 3],
            slots: Vec::new(),
            rest: Vec::new(),
        }
    }

    pub(super) fn add_bytes(&mut self, bytes: &[u8]) {
        self.rest.extend_from_slice(bytes);
    }

    pub(super) fn add(&mut self, filling: Filling, dates: &DateWriter) -> Option<()> {
        let (field, shape) = match filling {
            Filling::Field(field, shape) => (field, shape),
            Filling::Constant(text) => {
                let quote: &[u8] = if self.is_json { b"\"" } else { b"" };
                let is_plain = !text.is_empty() && text.iter().all(|&byte| self.needs[usize::from(byte)] == 0);
                return is_plain.then(|| self.add_bytes(&[quote, text, quote].concat()));
            }
        };
        let is_date = matches!(shape, Shape::Date { .. });
        let date_length = if is_date { date_length(dates)? } else { 0 };
        let (mut before, is_quoted) =
            (std::mem::take(&mut self.rest), self.is_json && (is_date || shape == Shape::Text));
        let length = before.len();
        before.resize(length + WINDOW, 0);
        self.slots.push(Slot { before: (before, length), field, shape, is_quoted, date_length });
        Some(())
    }

    /// Whether every line that it writes has had this column's check.
    pub fn checks(&self, column: Filling) -> bool {
        let Filling::Field(field, shape) = column else { return true };
        let is_same = |slot: &Slot| slot.field == field && (slot.shape == shape || shape == Shape::Text);
        self.slots.get(field).is_some_and(is_same) || self.slots.iter().any(is_same)
    }

    /// Writes one line at `start` of `out`, and returns its end. Both `text` and `out` need a window of room.
    #[inline(always)]
    pub fn write(&self, text: &[u8], fields: &[Field], out: &mut [u8], start: usize) -> Option<usize> {
        let mut at = start;
        for slot in &self.slots {
            at = copy(&slot.before.0, slot.before.1, out, at)?;
            let field = fields.get(slot.field)?;
            let (value, length) = (text.get(field.start..)?, field.length);
            if field.needs > QUOTES || length == 0 {
                at = self.write_unusual(slot, field, out, at)?;
                continue;
            } else if !slot.shape.fits(value.first_chunk()?, length) {
                return None;
            }
            // The quotes are always written, and only sometimes kept.
            let quotes = usize::from(slot.is_quoted | (field.needs == QUOTES));
            *out.get_mut(at)? = b'"';
            let from = at + quotes;
            at = copy(value, length, out, from)?;
            if slot.date_length > 0 {
                let rest = if length == 10 { b" 00:00:00.000   " } else { b".000            " };
                *out.get_mut(at..)?.first_chunk_mut()? = *rest;
                at = from + slot.date_length;
            }
            *out.get_mut(at)? = b'"';
            at += quotes;
        }
        at = match self.rest[..] {
            [byte] => out.get_mut(at).map(|end| *end = byte).map(|()| at + 1)?,
            _ => put(&self.rest, out, at)?,
        };
        (!self.guarded_starts.contains(&Some(out[start]))).then_some(at)
    }

    #[inline(never)]
    fn write_unusual(&self, slot: &Slot, field: &Field, out: &mut [u8], at: usize) -> Option<usize> {
        let null = self.null.as_deref().filter(|_| field.needs & GENERAL_PATH == 0)?;
        let empty: &[u8] = if self.is_json { b"\"\"" } else { b"" };
        put(if field.needs & NULL == 0 && slot.shape == Shape::Text { empty } else { null }, out, at)
    }
}

/// Moving whole windows is much cheaper than a call to `memcpy`.
#[inline(always)]
fn copy(from: &[u8], length: usize, out: &mut [u8], at: usize) -> Option<usize> {
    *out.get_mut(at..)?.first_chunk_mut::<WINDOW>()? = *from.first_chunk()?;
    if length > WINDOW { put(&from[..length], out, at) } else { Some(at + length) }
}

#[inline(always)]
fn put(bytes: &[u8], out: &mut [u8], at: usize) -> Option<usize> {
    out.get_mut(at..at + bytes.len())?.copy_from_slice(bytes);
    Some(at + bytes.len())
}

/// There is none unless the writer spells dates as fields do.
fn date_length(dates: &DateWriter) -> Option<usize> {
    let length = |(fields, spelled): ([u16; 6], &[u8])| {
        let (clock, mut text) =
            (chrono::NaiveDate::from_ymd_opt(fields[0].into(), fields[1].into(), fields[2].into())?, Vec::new());
        dates.write(
            Moment::from_clock(clock.and_hms_opt(fields[3].into(), fields[4].into(), fields[5].into())?)?,
            &mut text,
        );
        ([10, 19, 23].contains(&text.len()) && spelled.starts_with(&text)).then_some(text.len())
    };
    let samples = [
        ([2013, 11, 22, 14, 35, 46], &b"2013-11-22 14:35:46.000"[..]),
        ([1901, 2, 3, 0, 0, 0], b"1901-02-03 00:00:00.000"),
    ];
    let [one, other] = samples.map(length);
    one.filter(|_| one == other)
}
