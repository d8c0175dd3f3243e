//! Fits a number to a declared precision and scale.

/// A number as `digits` times ten to the power of minus the scale.
#[derive(Debug, PartialEq)]
pub struct Decimal {
    pub is_negative: bool,
    /// The digits with no leading zero, so empty for 0.
    pub digits: Vec<u8>,
    pub was_rounded: bool,
}

impl Decimal {
    /// Whether the text clearly fits unchanged. If not, [`Decimal::parse`] decides.
    #[inline]
    pub fn fits_plainly(text: &[u8], precision: u16, scale: i16) -> bool {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let fraction = match &unsigned[whole..] {
            [] => 0,
            [b'.', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => fraction.len(),
            _ => return false,
        };
        whole > 0 && whole as i64 <= i64::from(precision) - i64::from(scale) && fraction as i64 <= scale.into()
    }

    /// Whether the text is clearly what [`Decimal::write`] would give for it.
    #[inline]
    pub fn is_as_written(text: &[u8], precision: u16, scale: i16) -> bool {
        let has_scale = scale > 0 && text.iter().rev().nth(scale as usize) == Some(&b'.');
        let is_plain = !matches!(text, [b'0', b'0'..=b'9', ..] | [b'-', b'0', ..]);
        has_scale && is_plain && Self::fits_plainly(text, precision, scale)
    }

    /// Rounds half away from zero. `None` if the text is not a finite number, or has too many whole digits.
    pub fn parse(text: &[u8], precision: u16, scale: i16) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| crate::scalar::is_decimal(text.as_bytes()))?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.trim_start_matches(['+', '-']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits: Vec<_> = whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0').collect();
        let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) - fraction.len() as i64;
        let length = if digits.is_empty() { 0 } else { digits.len() as i64 + shift };
        let kept = usize::try_from(length).unwrap_or(0);
        if kept > precision.into() {
            return None;
        }
        let dropped = digits.get(kept..).unwrap_or_default();
        let was_rounded = dropped.iter().any(|&digit| digit != b'0');
        let rounds_up = length >= 0 && dropped.first() >= Some(&b'5');
        digits.resize(kept, b'0');
        if rounds_up {
            let nines = digits.iter().rev().take_while(|&&digit| digit == b'9').count();
            digits[kept - nines..].fill(b'0');
            match (kept - nines).checked_sub(1) {
                Some(last) => digits[last] += 1,
                None => digits.insert(0, b'1'),
            }
        }
        let is_negative = text.starts_with('-') && !digits.is_empty();
        (digits.len() <= precision.into()).then_some(Self { is_negative, digits, was_rounded })
    }

    pub fn write(&self, scale: i16, out: &mut Vec<u8>) {
        if self.is_negative {
            out.push(b'-');
        }
        let places = usize::try_from(scale).unwrap_or(0);
        out.extend(std::iter::repeat_n(b'0', (places + 1).saturating_sub(self.digits.len())));
        out.extend_from_slice(&self.digits);
        match scale {
            1.. => out.insert(out.len() - places, b'.'),
            _ if self.digits.is_empty() => {}
            _ => out.extend(std::iter::repeat_n(b'0', scale.unsigned_abs().into())),
        }
    }
}

#[test]
fn a_number_is_rounded_to_its_scale_and_never_cut() {
    let fitted = |text: &str, scale| {
        let decimal = Decimal::parse(text.as_bytes(), 4, scale)?;
        let mut out = Vec::new();
        decimal.write(scale, &mut out);
        Some(String::from_utf8(out).unwrap() + if decimal.was_rounded { "~" } else { "" })
    };
    for (text, expected) in [
        ("1.5", "1.50"),
        ("-0.005", "-0.01~"),
        ("-0.0009", "0.00~"),
        ("9.995", "10.00~"),
        ("+012e-1", "1.20"),
        ("99.990", "99.99"),
        ("0e999", "0.00"),
    ] {
        assert_eq!(fitted(text, 2).as_deref(), Some(expected), "{text}");
    }
    assert_eq!(["99.995", "100", "1e9999", "NaN", ""].map(|text| fitted(text, 2)), [const { None }; 5]);
    assert_eq!(fitted("1250", -2).as_deref(), Some("1300~"));
}
