//! Parquet's `message` notation, parsed only as far as checking it and naming its columns.

use std::iter::Peekable;

const PUNCTUATION: [char; 7] = ['{', '}', '(', ')', ';', '=', ','];
const TYPES: [&str; 8] = ["boolean", "int32", "int64", "int96", "float", "double", "binary", "fixed_len_byte_array"];
const MAX_DEPTH: usize = 32;

/// The names of the top-level columns, in order.
pub fn column_names(schema: &str) -> Result<Vec<String>, String> {
    let pieces = schema.split_whitespace().flat_map(|word| word.split_inclusive(PUNCTUATION));
    let tokens = pieces.flat_map(|piece| {
        let (word, mark) = piece.split_at(piece.trim_end_matches(PUNCTUATION).len());
        [word, mark]
    });
    let mut parser = Parser(tokens.filter(|token| !token.is_empty()).peekable());
    parser.one_of(&["message"])?;
    parser.name()?;
    let names = parser.fields(0)?;
    parser.skip(";");
    match parser.0.next() {
        Some(token) => Err(format!("`{token}` follows the closing `}}`")),
        None => Ok(names),
    }
}

struct Parser<I: Iterator>(Peekable<I>);

impl<'a, I: Iterator<Item = &'a str>> Parser<I> {
    fn fields(&mut self, depth: usize) -> Result<Vec<String>, String> {
        if depth > MAX_DEPTH {
            return Err(format!("groups are nested deeper than {MAX_DEPTH} levels"));
        }
        self.one_of(&["{"])?;
        let mut names = Vec::new();
        while names.is_empty() || !self.skip("}") {
            let name = self.field(depth)?;
            if names.contains(&name) {
                return Err(format!("the column `{name}` appears twice"));
            }
            names.push(name);
        }
        Ok(names)
    }

    fn field(&mut self, depth: usize) -> Result<String, String> {
        self.one_of(&["optional", "required", "repeated"])?;
        let is_group = self.skip("group");
        if !is_group {
            self.one_of(&TYPES)?;
            self.skip_parentheses()?;
        }
        let name = self.name()?;
        self.skip_parentheses()?;
        if self.skip("=") {
            self.name()?;
        }
        if is_group {
            self.fields(depth + 1)?;
            self.skip(";");
        } else {
            self.one_of(&[";"])?;
        }
        Ok(name)
    }

    /// A length, or an annotation such as `(DECIMAL(9,2))`.
    fn skip_parentheses(&mut self) -> Result<(), String> {
        let mut depth = usize::from(self.skip("("));
        while depth > 0 {
            match self.0.next() {
                Some("(") => depth += 1,
                Some(")") => depth -= 1,
                None | Some(";") => return Err("a `(` is not closed".into()),
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn skip(&mut self, word: &str) -> bool {
        self.0.next_if(|token| token.eq_ignore_ascii_case(word)).is_some()
    }

    fn one_of(&mut self, words: &[&str]) -> Result<(), String> {
        if words.iter().any(|word| self.skip(word)) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{}`", words.join("`, `"))))
        }
    }

    fn name(&mut self) -> Result<String, String> {
        self.0.next_if(|token| !token.starts_with(PUNCTUATION)).map(String::from).ok_or_else(|| self.expected("a name"))
    }

    fn expected(&mut self, what: &str) -> String {
        self.0
            .peek()
            .map_or_else(|| format!("expected {what} at the end"), |token| format!("expected {what} at `{token}`"))
    }
}
