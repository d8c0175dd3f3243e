//! The fast path into Parquet and ORC: plain fields become cells in one step. It declines any record that is not plain,
//! and the general path then takes that record.

use consign_manifest::Int96;
use consign_value::{Moment, Zone, is_double};

use super::CellWriter;
use super::cells::JULIAN_1970;
use super::schema::{Column, Kind};
use crate::encode::fit;
use crate::encode::partition::Partitioner;
use crate::encode::template::{Field, GENERAL_PATH, NULL, Page, QUOTES, TemplateColumn};
use crate::value::{Arena, POWERS_OF_TEN, PlainForm, PlainNumber, Value, WINDOW, plain_moment};

/// Below this many digits a number and its power of ten are exact as doubles, and so their quotient is rounded right.
const EXACT_DIGITS: usize = 15;

pub struct CellTemplate<'a> {
    slots: Vec<Slot>,
    /// The partitioner, and all the columns, of which it takes some.
    partitions: Option<(&'a Partitioner, Vec<TemplateColumn<'a>>)>,
    /// The folders of the records written so far, as `Chunk` keeps them.
    pub folders: Vec<u8>,
    scratch: Vec<u8>,
}

struct Slot {
    field: usize,
    form: PlainForm,
    step: Step,
    /// Whether an empty field is an empty text, and not null.
    keeps_empty: bool,
}

/// How a field becomes a cell.
#[repr(u8)]
enum Step {
    Text {
        most_bytes: usize,
    },
    Integer {
        bytes: usize,
        least: i64,
        greatest: i64,
    },
    Double,
    Decimal {
        whole: usize,
        scale: usize,
    },
    Boolean,
    Day,
    /// `offset` is the zone's, in seconds, for a column of instants.
    Timestamp {
        digits: u8,
        offset: i64,
    },
    Int96 {
        offset: i64,
    },
    Constant(Vec<u8>),
}

impl<'a> CellTemplate<'a> {
    pub fn new(
        cells: &CellWriter,
        partitioner: Option<&'a Partitioner>,
        columns: &[TemplateColumn<'a>],
    ) -> Option<Self> {
        let kept = match partitioner {
            Some(partitioner) if partitioner.width != columns.len() => return None,
            Some(partitioner) => partitioner.kept.iter().map(|&at| columns[at]).collect(),
            None => columns.to_vec(),
        };
        if kept.len() != cells.columns.len() {
            return None;
        }
        let slots = kept.into_iter().zip(&cells.columns).map(|(given, column)| Slot::new(given, column, cells.zone));
        let partitions = partitioner.map(|partitioner| (partitioner, columns.to_vec()));
        Some(Self { slots: slots.collect::<Option<_>>()?, partitions, folders: Vec::new(), scratch: Vec::new() })
    }

    /// The fields that are taken whatever they hold.
    pub fn texts(&self) -> Vec<usize> {
        let stored = self.slots.iter().filter(|slot| slot.form == PlainForm::Text).map(|slot| slot.field);
        let all = self.partitions.iter().flat_map(|(_, columns)| columns).filter_map(|column| match column {
            TemplateColumn::Field(field, PlainForm::Text) => Some(*field),
            _ => None,
        });
        stored.chain(all).collect()
    }

    /// Writes one record at `at` of `out`, and returns its end. `text` needs room after its last field.
    #[inline(never)]
    pub fn write(
        &mut self,
        text: &[u8],
        fields: &[Field],
        arena: &Arena,
        out: &mut Page,
        mut at: usize,
    ) -> Option<usize> {
        for slot in &self.slots {
            at = slot.write(text, fields, out, at)?;
        }
        if let Some((partitioner, columns)) = &self.partitions {
            let start = self.folders.len();
            let value = |column: usize| plain_value(columns[column], text, fields);
            if partitioner.place_plain(value, arena, &mut self.folders, &mut self.scratch).is_none() {
                self.folders.truncate(start);
                return None;
            }
            self.folders.push(0);
        }
        Some(at)
    }
}

impl Slot {
    fn new(given: TemplateColumn, column: &Column, zone: Zone) -> Option<Self> {
        use PlainForm::{Boolean, Date, Decimal, Double, Long, Text};
        let (field, own) = match given {
            TemplateColumn::Field(field, form) => (field, form),
            TemplateColumn::Constant(text) => {
                let Kind::Text { length } = column.kind else { return None };
                let is_plain = !text.is_empty() && length.is_none_or(|length| text.len() <= length as usize);
                let cell = [&[1], &(text.len() as u32).to_le_bytes()[..], text].concat();
                return is_plain.then_some(Self {
                    field: 0,
                    form: PlainForm::Bare,
                    step: Step::Constant(cell),
                    keeps_empty: false,
                });
            }
        };
        let offset = |is_instant: bool| match zone {
            _ if !is_instant => Some(0),
            Zone::Fixed(offset) => Some(i64::from(offset.local_minus_utc())),
            Zone::Named(_) => None,
        };
        let date = if own == Text { PlainForm::ANY_DATE } else { own };
        let (form, step) = match (&column.kind, own) {
            (Kind::Text { length }, Text | Long | Double | Decimal { .. } | Boolean) => {
                (own, Step::Text { most_bytes: length.map_or(usize::MAX, |length| length as usize) })
            }
            (&Kind::Integer { bytes, bounds: (least, greatest), .. }, Text | Long | Double) => {
                let greatest = greatest.min(i64::MAX.into()) as i64;
                (Long, Step::Integer { bytes, least: least as i64, greatest })
            }
            (Kind::Double, Text | Long | Double | Decimal { .. }) => (own, Step::Double),
            (&Kind::Decimal { precision, scale }, Text | Long | Double | Decimal { .. }) if scale <= 19 => {
                (own, Step::Decimal { whole: precision.checked_sub(scale as u8)?.into(), scale: scale as usize })
            }
            (Kind::Boolean, Text | Boolean) => (Boolean, Step::Boolean),
            (Kind::Day, Text | Date { .. }) => (date, Step::Day),
            (&Kind::Timestamp { digits, is_instant }, Text | Date { .. }) => {
                (date, Step::Timestamp { digits, offset: offset(is_instant)? })
            }
            (&Kind::Int96(holds), Text | Date { .. }) => {
                (date, Step::Int96 { offset: offset(holds == Int96::Instant)? })
            }
            _ => return None,
        };
        let keeps_empty = own == Text && !fit::is_null(&Value::Text(b""), column.declared.data_type);
        Some(Self { field, form, step, keeps_empty })
    }

    #[inline(always)]
    fn write(&self, text: &[u8], fields: &[Field], out: &mut Page, at: usize) -> Option<usize> {
        let &Field { start, length, needs } = fields.get(self.field)?;
        let window: &[u8; WINDOW] = text.get(start..)?.first_chunk()?;
        let room: &mut [u8; 5 + WINDOW] = out.get_mut(at..)?.first_chunk_mut()?;
        if (needs != 0 || length == 0) && !matches!(self.step, Step::Constant(_)) {
            if needs == QUOTES {
                return self.write_with_quotes(&text[start..][..length], out, at);
            }
            room.fill(0);
            room[0] = u8::from(needs == 0 && self.keeps_empty);
            return (needs & GENERAL_PATH == 0).then_some(at + 1 + 4 * usize::from(room[0]));
        }
        room[0] = 1;
        let mut put = |bytes: &[u8]| {
            room[1..=bytes.len()].copy_from_slice(bytes);
            Some(at + 1 + bytes.len())
        };
        match self.step {
            Step::Text { most_bytes } => {
                if length > most_bytes || (self.form != PlainForm::Text && !self.form.fits(window, length)) {
                    return None;
                }
                put(&(length as u32).to_le_bytes());
                if length <= WINDOW {
                    room[5..].copy_from_slice(window);
                } else {
                    out.get_mut(at + 5..at + 5 + length)?.copy_from_slice(&text[start..start + length]);
                }
                Some(at + 5 + length)
            }
            Step::Integer { bytes, least, greatest } => {
                let number = PlainNumber::read(window, length).filter(|number| number.places == 0)?;
                let number = if number.is_negative { -(number.digits as i64) } else { number.digits as i64 };
                put(&number.to_le_bytes());
                (least..=greatest).contains(&number).then_some(at + 1 + bytes)
            }
            Step::Double => {
                let number = match self.number(window, length).filter(|it| it.whole + it.places <= EXACT_DIGITS) {
                    Some(number) => {
                        let size = number.digits as i64 as f64 / POWERS_OF_TEN[number.places] as i64 as f64;
                        if number.is_negative { -size } else { size }
                    }
                    None => self.long_double(&text[start..][..length])?,
                };
                put(&number.to_le_bytes())
            }
            Step::Decimal { whole, scale } => {
                let number = self.number(window, length).filter(|it| it.whole <= whole && it.places <= scale)?;
                let size = i128::from(number.digits) * i128::from(POWERS_OF_TEN[scale - number.places]);
                put(&(if number.is_negative { -size } else { size }).to_le_bytes())
            }
            Step::Boolean => {
                let end = put(&[u8::from(length == 4)]);
                end.filter(|_| PlainForm::Boolean.fits(window, length))
            }
            Step::Day => {
                put(&plain_moment(self.form, window, length).filter(|day| day.is_midnight())?.days().to_le_bytes())
            }
            Step::Timestamp { digits, offset } => {
                put(&ticks(plain_moment(self.form, window, length)?, digits, offset)?.to_le_bytes())
            }
            Step::Int96 { offset } => {
                let moment = plain_moment(self.form, window, length)?;
                let seconds = moment.seconds() - offset;
                put(&(seconds.rem_euclid(86_400) * 1_000_000_000 + i64::from(moment.nanosecond())).to_le_bytes());
                room[9..13].copy_from_slice(&((seconds.div_euclid(86_400) + JULIAN_1970) as u32).to_le_bytes());
                Some(at + 13)
            }
            Step::Constant(ref cell) => {
                out.get_mut(at..at + cell.len())?.copy_from_slice(cell);
                Some(at + cell.len())
            }
        }
    }

    #[inline(always)]
    fn number(&self, window: &[u8; WINDOW], length: usize) -> Option<PlainNumber> {
        let is_of_form = matches!(self.form, PlainForm::Text | PlainForm::Double) || self.form.fits(window, length);
        PlainNumber::read(window, length).filter(|_| is_of_form)
    }

    /// Reads a double that has too many digits for a division, or an exponent.
    #[inline(never)]
    fn long_double(&self, field: &[u8]) -> Option<f64> {
        if !matches!(self.form, PlainForm::Text | PlainForm::Double) || !is_double(field) {
            return None;
        }
        fast_float2::parse(field).ok().filter(|number: &f64| fit::USUAL_DOUBLES.contains(&number.abs()))
    }

    /// Writes a text whose field has each quote twice.
    #[inline(never)]
    fn write_with_quotes(&self, field: &[u8], out: &mut Page, at: usize) -> Option<usize> {
        let (Step::Text { most_bytes }, PlainForm::Text) = (&self.step, self.form) else { return None };
        let (head, cell) = out.get_mut(at..at + 5 + field.len())?.split_at_mut(5);
        let mut length = 0;
        let mut is_first_quote = false;
        for &byte in field {
            cell[length] = byte;
            is_first_quote ^= byte == b'"';
            length += usize::from(!is_first_quote);
        }
        head[0] = 1;
        head[1..].copy_from_slice(&(length as u32).to_le_bytes());
        (length <= *most_bytes).then_some(at + 5 + length)
    }
}

/// A moment in the unit of a column with so many `digits` of a second. `None` if that would cut it.
#[inline(always)]
fn ticks(moment: Moment, digits: u8, offset: i64) -> Option<i64> {
    let seconds = moment.seconds() - offset;
    let whole = seconds.checked_mul(POWERS_OF_TEN[usize::from(digits)] as i64)?;
    if moment.nanosecond() == 0 {
        return Some(whole);
    }
    let unit = POWERS_OF_TEN[9 - usize::from(digits)] as u32;
    // ORC cannot hold most of the last second before 1970.
    if !moment.nanosecond().is_multiple_of(unit) || seconds == -1 {
        return None;
    }
    whole.checked_add((moment.nanosecond() / unit).into())
}

/// The value of a column that names a partition. `None` if it is not plain.
#[inline(always)]
fn plain_value<'v>(column: TemplateColumn<'v>, text: &'v [u8], fields: &[Field]) -> Option<Value<'v>> {
    let (field, form) = match column {
        TemplateColumn::Field(field, form) => (fields.get(field)?, form),
        TemplateColumn::Constant(text) => return Some(Value::Text(text)),
    };
    let window = text.get(field.start..)?.first_chunk()?;
    let own = &text[field.start..][..field.length];
    match form {
        _ if field.needs & (GENERAL_PATH | QUOTES) != 0 => None,
        _ if field.needs & NULL != 0 || own.is_empty() => Some(Value::Null),
        PlainForm::Date { .. } => plain_moment(form, window, own.len()).map(Value::Date),
        PlainForm::Text => Some(Value::Text(own)),
        PlainForm::Long => form.fits(window, own.len()).then_some(Value::Long(own)),
        PlainForm::Boolean => form.fits(window, own.len()).then_some(Value::Boolean(own.len() == 4)),
        _ => form.fits(window, own.len()).then_some(Value::Double(own)),
    }
}
