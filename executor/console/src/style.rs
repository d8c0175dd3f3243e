use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::AnsiColor;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Error,
    Warning,
    Note,
}

pub fn is_coloured(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

pub fn paint(text: &str, tone: Tone, coloured: bool) -> String {
    let colour = match tone {
        Tone::Error => AnsiColor::Red,
        Tone::Warning => AnsiColor::Yellow,
        Tone::Note => AnsiColor::Cyan,
    };
    let style = colour.on_default().bold();
    if coloured { format!("{style}{text}{style:#}") } else { text.into() }
}
