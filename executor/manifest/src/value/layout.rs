//! The fast path for date patterns in which every field has a fixed place, such as `%Y-%m-%d %H:%M:%S`.

use chrono::format::{Fixed, Item, Numeric, Pad, StrftimeItems};

use super::Moment;

/// A pattern as the pairs of digits and the literal bytes that it consists of.
#[derive(Clone, Debug)]
pub(super) struct FixedLayout {
    template: Vec<u8>,
    literals: Vec<usize>,
    /// Where the century, year of the century, month, day, hour, minute and second stand.
    pairs: [Option<usize>; 7],
    milliseconds: Option<usize>,
}

pub(super) fn parse_pattern(pattern: &str) -> Result<Vec<Item<'static>>, String> {
    StrftimeItems::new(pattern).parse_to_owned().map_err(|_| format!("`{pattern}` is not a strftime pattern"))
}

impl FixedLayout {
    pub(super) fn of(items: &[Item]) -> Option<Self> {
        let milliseconds = parse_pattern("%3f").ok()?;
        let mut layout = Self { template: Vec::new(), literals: Vec::new(), pairs: [None; 7], milliseconds: None };
        for item in items {
            match item {
                Item::OwnedLiteral(text) | Item::OwnedSpace(text) => layout.push_literal(text),
                Item::Numeric(field, Pad::Zero) => {
                    let pairs = match field {
                        Numeric::Year => 0..2,
                        Numeric::Month => 2..3,
                        Numeric::Day => 3..4,
                        Numeric::Hour => 4..5,
                        Numeric::Minute => 5..6,
                        Numeric::Second => 6..7,
                        _ => return None,
                    };
                    for pair in pairs {
                        reserve(&mut layout.template, &mut layout.pairs[pair], 2)?;
                    }
                }
                Item::Fixed(Fixed::Internal(_)) if *item == milliseconds[0] => {
                    reserve(&mut layout.template, &mut layout.milliseconds, 3)?;
                }
                _ => return None,
            }
        }
        Some(layout)
    }

    fn push_literal(&mut self, text: &str) {
        self.literals.extend(self.template.len()..self.template.len() + text.len());
        self.template.extend_from_slice(text.as_bytes());
    }

    #[inline]
    pub(super) fn read(&self, text: &[u8]) -> Option<Moment> {
        if text.len() != self.template.len() || self.literals.iter().any(|&at| text[at] != self.template[at]) {
            return None;
        }
        let digit = |at: usize| Some(u16::from(text[at].wrapping_sub(b'0'))).filter(|&digit| digit < 10);
        let pair = |index: usize, absent: u16| match self.pairs[index] {
            Some(at) => Some(digit(at)? * 10 + digit(at + 1)?),
            None => Some(absent),
        };
        let milliseconds = match self.milliseconds {
            Some(at) => digit(at)? * 100 + digit(at + 1)? * 10 + digit(at + 2)?,
            None => 0,
        };
        let year = pair(0, 19)? * 100 + pair(1, 70)?;
        let fields = [year, pair(2, 1)?, pair(3, 1)?, pair(4, 0)?, pair(5, 0)?, pair(6, 0)?];
        Moment::new(fields, u32::from(milliseconds) * 1_000_000)
    }

    #[inline]
    pub(super) fn write(&self, moment: Moment, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.template);
        let text = &mut out[start..];
        let [year, month, day, hour, minute, second] = moment.fields;
        for (place, value) in self.pairs.iter().zip([year / 100, year % 100, month, day, hour, minute, second]) {
            if let Some(at) = *place {
                text[at..at + 2].copy_from_slice(&[b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]);
            }
        }
        if let Some(at) = self.milliseconds {
            let value = moment.nanosecond / 1_000_000;
            text[at..at + 3].copy_from_slice(&[value / 100, value / 10 % 10, value % 10].map(|n| b'0' + n as u8));
        }
    }
}

/// Fails if the field has a place already.
fn reserve(template: &mut Vec<u8>, place: &mut Option<usize>, digits: usize) -> Option<()> {
    let earlier = place.replace(template.len());
    template.resize(template.len() + digits, b'0');
    earlier.is_none().then_some(())
}
