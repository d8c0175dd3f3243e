use encoding_rs::{EncoderResult, UTF_16BE, UTF_16LE};

use crate::read::text::Charset;

/// Appends UTF-8 text in another encoding. A character that the encoding lacks is an error, never replaced.
pub fn encode(charset: Charset, text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let text = simdutf8::basic::from_utf8(text).map_err(|_| Charset::UTF_8.misfit())?;
    let lacks = |character| format!("the output's encoding, {}, has no `{character}`", charset.name());
    match charset {
        // `encoding_rs` would write UTF-8 for these.
        Charset::Utf16 => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        Charset::Web(encoding) if encoding == UTF_16BE => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        Charset::Web(encoding) if encoding == UTF_16LE => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
        Charset::Latin1 | Charset::Ascii => {
            for character in text.chars() {
                let byte = u8::try_from(character).ok().filter(|byte| byte.is_ascii() || charset == Charset::Latin1);
                out.push(byte.ok_or_else(|| lacks(character))?);
            }
        }
        Charset::Web(encoding) => {
            let (mut encoder, mut rest) = (encoding.new_encoder(), text);
            loop {
                let start = out.len();
                out.resize(start + rest.len() + 16, 0);
                let (result, read, written) =
                    encoder.encode_from_utf8_without_replacement(rest, &mut out[start..], true);
                out.truncate(start + written);
                match result {
                    EncoderResult::InputEmpty => break,
                    EncoderResult::OutputFull => rest = &rest[read..],
                    EncoderResult::Unmappable(character) => return Err(lacks(character)),
                }
            }
        }
    }
    Ok(())
}
