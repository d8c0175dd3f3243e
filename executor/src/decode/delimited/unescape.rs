use bumpalo::Bump;
use bumpalo::collections::Vec;
use consign_manifest::Escape;

/// A field without its doubled quotes and its backslashes.
pub fn unescape<'a>(mut field: &[u8], quote: Option<u8>, escape: Escape, arena: &'a Bump) -> &'a [u8] {
    let mut plain = Vec::with_capacity_in(field.len(), arena);
    let backslash = (escape != Escape::None).then_some(b'\\');
    while let Some(at) = field.iter().position(|&byte| Some(byte) == quote || Some(byte) == backslash) {
        let (before, [mark, next, rest @ ..]) = field.split_at(at) else { break };
        plain.extend_from_slice_copy(before);
        field = rest;
        match sequence(*next, rest).filter(|_| *mark == b'\\' && escape == Escape::Sequences) {
            Some((character, digits)) => {
                plain.extend_from_slice_copy(character.encode_utf8(&mut [0; 4]).as_bytes());
                field = &rest[digits..];
            }
            None => plain.push(*next),
        }
    }
    plain.extend_from_slice_copy(field);
    plain.into_bump_slice()
}

/// The character that a backslash and `letter` stand for, and how many digits of `rest` belong to it.
fn sequence(letter: u8, rest: &[u8]) -> Option<(char, usize)> {
    if let Some(at) = b"nrtbfeva".iter().position(|&known| known == letter) {
        return Some((b"\n\r\t\x08\x0c\x1b\x0b\x07"[at].into(), 0));
    }
    let (radix, digits, first) = match letter.to_ascii_lowercase() {
        b'u' => (16, 4, 0),
        b'x' => (16, 2, 0),
        b'o' => (8, 3, 0),
        b'd' => (10, 3, 0),
        b'0'..=b'7' => (8, 2, u32::from(letter - b'0')),
        _ => return None,
    };
    let code = rest
        .get(..digits)?
        .iter()
        .try_fold(first, |code, &digit| Some(code * radix + char::from(digit).to_digit(radix)?));
    Some((char::from_u32(code?)?, digits))
}
