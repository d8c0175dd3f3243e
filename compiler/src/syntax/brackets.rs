//! Follows a JSON text's brackets, to say which one is not closed. A parser only notices far below it.

use crate::finding::{Lines, Span};

#[derive(Default)]
pub struct Brackets {
    open: Vec<usize>,
    /// Each bracket that was closed, and by which.
    pairs: Vec<(usize, usize)>,
    /// The first closing bracket that fits nothing.
    stray: Option<usize>,
}

impl Brackets {
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn see(&mut self, text: &[u8], at: usize) {
        match text[at] {
            b'{' | b'[' => self.open.push(at),
            closer @ (b'}' | b']') => match self.open.pop() {
                _ if self.stray.is_some() => {}
                Some(opener) if text[opener] + 2 == closer => self.pairs.push((opener, at)),
                opener => {
                    self.pairs.extend(opener.map(|opener| (opener, at)));
                    self.stray = Some(at);
                }
            },
            _ => {}
        }
    }

    /// Where the brackets first go wrong, and how.
    pub fn fault(&self, text: &str) -> Option<(Span, String)> {
        let lines = Lines::of(text);
        let indent = |at: usize| {
            let line = lines.span(lines.number(at));
            text[line.start..line.end].bytes().take_while(u8::is_ascii_whitespace).count()
        };
        let mismatched = self.pairs.last().filter(|(_, closer)| Some(*closer) == self.stray).map(|pair| pair.0);
        let (at, fault) = match (self.stray, mismatched) {
            (Some(stray), None) => (stray, "closes nothing"),
            _ => {
                let unclosed = mismatched.or(self.open.last().copied())?;
                // Each bracket then takes the end of the one around it, which stands further left.
                let taken_early = self.pairs.iter().find(|(opener, closer)| indent(*closer) < indent(*opener));
                (taken_early.map_or(unclosed, |pair| pair.0), "is never closed")
            }
        };
        Some((Span { start: at, end: at + 1 }, format!("this `{}` {fault}", &text[at..=at])))
    }
}
