use crate::manifest_types;
use crate::value::ValueType;

manifest_types! {
    pub struct Output {
        pub format: OutputFormat,
        /// A WHATWG encoding name, or `ISO-8859-1`, `US-ASCII` or `UTF-16` in their literal sense.
        pub encoding: String,
        pub line_separator: String,
        pub compression: Option<Compression>,
    }

    #[derive(Copy)]
    pub enum Compression {
        Gzip,
        Bzip2,
    }

    /// Every date format here is in `strftime` notation, or is `full`: a day alone, or with its time and any fraction.
    pub enum OutputFormat {
        Delimited(DelimitedOutput),
        /// One object a line, keyed by the columns' names.
        Json {
            #[serde(rename = "dateFormat")]
            date_format: String,
        },
        TaJson(TaJson),
        Sql(Sql),
        /// Values for the columns of a table.
        Rows,
    }

    pub struct DelimitedOutput {
        pub separator: String,
        /// Unset: plain text, in which nothing is escaped.
        pub quoting: Option<Quoting>,
        /// The first line of every output.
        pub header: Option<OutputHeader>,
        pub null: String,
        pub date_format: String,
        /// A text that a spreadsheet would run as a formula gets a leading `'`.
        pub spreadsheet_safe: bool,
    }

    /// A value is quoted if it holds a separator, a line break or the quote.
    pub struct Quoting {
        /// An ASCII character.
        pub quote: char,
        /// The ASCII character written before a quote in a value: the quote itself, or a backslash.
        pub escape: char,
        /// Quote every value.
        pub always: bool,
        /// Also quote a first value that is empty or starts with this, as DataX does.
        pub comment: Option<char>,
    }

    pub enum OutputHeader {
        Titles(Vec<String>),
        ColumnNames,
    }

    /// ThinkingData's JSON lines.
    pub struct TaJson {
        /// The value of `#type`.
        pub record_type: String,
        /// The members beside `#type`.
        pub header: Vec<TaField>,
        /// The members of `properties`.
        pub properties: Vec<TaField>,
        /// A record is rejected unless, of each group of header names, one has a value.
        pub required: Vec<Vec<String>>,
        /// Set if the members are the columns, under their own names. The two lists of members are then empty.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub by_name: Option<TaNames>,
    }

    pub struct TaNames {
        /// The names that stand beside `#type`.
        pub header: Vec<String>,
        pub date_format: String,
    }

    pub struct TaField {
        pub name: String,
        pub from: TaOrigin,
        /// Unset: the column's own type. TA's number is `double`, which keeps every digit.
        #[serde(rename = "type")]
        pub value_type: Option<ValueType>,
        /// How a date is written, also when the type is `string`.
        pub date_format: String,
    }

    pub enum TaOrigin {
        /// A position among the columns, from 0.
        Column(usize),
        Constant(String),
    }

    /// `INSERT` statements.
    pub struct Sql {
        /// Already quoted.
        pub table: String,
        /// Column names, already quoted.
        pub columns: Vec<String>,
        /// A `commit;` line follows this many statements, and ends the file.
        pub commit_every: std::num::NonZeroU64,
        pub date_format: String,
    }
}

impl Output {
    /// In UTF-8, with LF, and not compressed.
    pub fn plain(format: OutputFormat) -> Self {
        Self { format, encoding: "UTF-8".into(), line_separator: "\n".into(), compression: None }
    }
}

impl OutputFormat {
    /// Whether values keep their types, and bytes need not be text.
    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Rows)
    }
}
