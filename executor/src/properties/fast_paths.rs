//! The fast path gives what the general path gives. A block of one record never takes it.

use consign_value::ValueType;
use fastrand::Rng;

use super::*;

const LONGS: [&str; 17] = [
    "7",
    "0",
    "-12",
    "123456789012345678",
    "1234567890123456x",
    "1 ",
    "-0",
    "007",
    "+1",
    "-",
    "9223372036854775808",
    "1.0",
    " 1",
    "1e3",
    "128",
    "-123456789",
    "9007199254740993",
];
const DOUBLES: [&str; 25] = [
    "1.5",
    "0.25",
    "-0.5",
    "12",
    "-0",
    "00.5",
    ".5",
    "5.",
    "1.2.3",
    "-.5",
    "1e9",
    "NaN",
    "1-2",
    "0.1234567890123456789",
    "-0.0",
    "123.4",
    "-1.5",
    "12345678.9012345",
    "0.9007199254740993",
    "-1234.56789012345678901234567890123456789",
    "1e-400",
    "1e999",
    "1.5E-7",
    "0.12345678901234567x",
    "12345678901234567",
];
const BOOLEANS: [&str; 6] = ["true", "false", "TRUE", "1", "truex", "fals"];
const DATES: [&str; 29] = [
    "2024-03-01 08:30:00",
    "1999-12-31 23:59:59",
    "2024-11-30",
    "2024-03-01 08:30:00.120",
    "2024-03-01 08:30:00.000123",
    "1950-03-01 08:30:00.123456789",
    "2024-03-01 08:30:00.1234567891",
    "2024-03-01 08:30:00.",
    "2024-03-01 08:30:00.1x3",
    "2024-03-01 08:30:00x123",
    "2024-03-01 00:00:00.000",
    "2024-03-01 00:00:00.001",
    "1969-12-31 23:59:59.500",
    "1970-01-01 07:59:59.500",
    "2024-02-29 00:00:00",
    "2023-02-29",
    "2024-04-31 01:00:00",
    "2024-13-01",
    "2024-00-10",
    "2024-01-00",
    "2024-01-01 24:00:00",
    "2024-01-01 10:60:00",
    "2024-01-01 10:00:60",
    "2024-01-01T10:00:00",
    "2024/01/01",
    "2024-01-01 10:00:00.5",
    "0001-01-01",
    "1969-12-31 23:59:59",
    "2300-01-01 00:00:00",
];
const TEXTS: [&str; 23] = [
    "a",
    "东京",
    "a text that is longer than one window of bytes",
    "\"a,b\"",
    "\"a\"\"b\"",
    "\"\"\"\"",
    "\"\"\"\"\"\"",
    "\"{\"\"a key that is longer than one window\"\":\"\"\"\"}\"",
    "\"a\nb\"",
    "\"\"",
    "a\"b",
    " a",
    "a\t",
    "a\tb",
    "a\\,b",
    "\"a\\\"b\"",
    "#a",
    "a\rb",
    "\"a\" ",
    "a;b",
    "\u{1}",
    "\"a\"b",
    "a,b",
];

fn value(random: &mut Rng, choices: &[&'static str]) -> String {
    match random.u8(..40) {
        0 => String::new(),
        1 => "\\N".into(),
        2 => format!("\"{}\"", choices[0]),
        3..10 => choices[random.usize(..choices.len())].into(),
        _ => choices[random.usize(..3.min(choices.len() / 3))].into(),
    }
}

pub(super) fn output(random: &mut Rng) -> Output {
    use SeparatorsInValues::*;
    let date_format =
        random.choice(["%Y-%m-%d %H:%M:%S", "%F", "%F %T.%3f", "%d/%m/%Y", consign_value::IN_FULL]).unwrap().to_owned();
    let field = |name: &str, column| TaField {
        name: name.into(),
        from: TaOrigin::Column(column),
        value_type: None,
        date_format: date_format.clone(),
    };
    let comment = random.bool().then_some('#');
    let quoting = Quoting { quote: '"', escape: '"', always: false, comment, texts_like_null: random.u8(..4) == 0 };
    let separators = [Reject, Drop, Space, Keep, Keep, Keep];
    let format = match random.u8(..4) {
        0 => OutputFormat::Json { date_format },
        1 => OutputFormat::TaJson(TaJson {
            record_type: "track".into(),
            header: vec![field("#account_id", 0), field("#time", 4)],
            properties: [field("a", 1), field("a name that is longer than one window", 2), field("c", 3)]
                [..random.usize(2..4)]
                .into(),
            required: vec![vec!["#account_id".into()]],
            by_name: None,
        }),
        _ => OutputFormat::Delimited(DelimitedOutput {
            separator: random.choice([",", "\t", ";", " "]).unwrap().into(),
            quoting: random.bool().then_some(quoting),
            header: None,
            null: random.choice(["", "NULL"]).unwrap().into(),
            date_format,
            spreadsheet_safe: false,
            separators_in_values: random.choice(separators).unwrap(),
        }),
    };
    Output { line_separator: random.choice(["\n", "\r\n"]).unwrap().into(), ..Output::plain(format) }
}

/// Returns how many records the fast path wrote in one run and not in the other.
fn same_one_by_one(records: &Records, text: &str) -> u64 {
    let [fast, general] = [text.len() + 1, 1].map(|size| convert(records, text.as_bytes(), Workers::serial(), size));
    assert_eq!(fast.error.is_some(), general.error.is_some(), "{text:?}");
    assert!(
        fast.error.is_some() || fast == general,
        "{records:?}\n{text:?}\n{}\n{}",
        fast.output.escape_ascii(),
        general.output.escape_ascii()
    );
    fast.on_fast_path.0.saturating_sub(general.on_fast_path.0)
}

#[test]
fn delimited_records_are_written_the_same() {
    let mut random = Rng::with_seed(18);
    let mut written = 0;
    for _ in 0..1500 {
        let format = dialect(random.choice([0, 0, 0, 8, 16, 128]).unwrap(), random.u8(..) & random.u8(..) & !0x11);
        let mut records = job(InputFormat::Delimited(format), output(&mut random));
        if random.u8(..4) > 0 {
            records.columns = typed_columns(&mut random);
        }
        written += same_one_by_one(&records, &delimited_text(&mut random));
    }
    assert!(written > 1000, "the fast path wrote only {written} records");
}

#[cfg(feature = "columnar")]
#[test]
fn delimited_records_become_the_same_cells() {
    use DataType::*;
    let integer = |bits, unsigned| Integer { bits, unsigned };
    let text = |length| Text { length };
    let decimal = |precision, scale| Decimal { precision, scale };
    let types: [&[DataType]; 6] = [
        &[text(None), text(Some(2)), Json],
        &[integer(64, false), integer(8, false), integer(64, true), Double, decimal(20, 1), text(None)],
        &[Double, decimal(4, 2), decimal(38, 18), integer(32, false), text(None)],
        &[Boolean, text(None)],
        &[Timestamp { digits: 3 }, Timestamp { digits: 6 }, Instant { digits: 3 }, Instant { digits: 9 }, Day],
        &[text(None)],
    ];
    let mut random = Rng::with_seed(20);
    let mut written = [0, 0];
    for _ in 0..4000 {
        let mut partitions = Vec::new();
        let mut declared: Vec<_> = (types.iter().zip(1..))
            .map(|(choices, number)| TypedColumn {
                name: format!("c{number}"),
                data_type: *random.choice(*choices).unwrap(),
                native: String::new(),
            })
            .collect();
        let is_partitioned = random.bool();
        if is_partitioned {
            let at = random.usize(..6);
            let format = random.choice([None, Some("%Y-%m-%d"), Some("%H:%M")]).unwrap().filter(|_| at == 4);
            if format.is_none() {
                declared.remove(at);
            }
            partitions.push(Partition {
                column: format!("c{}", at + 1),
                format: format.map(Into::into),
                name: "p".into(),
            });
        }
        let int96 = random.choice([None, None, Some(Int96::Instant), Some(Int96::Clock)]).unwrap();
        let columnar = Columnar { codec: None, columns: Some(declared), int96 };
        let format = if int96.is_none() && random.bool() {
            OutputFormat::Orc(columnar)
        } else {
            OutputFormat::Parquet(columnar)
        };
        let mut input = dialect(random.choice([0, 0, 8, 16]).unwrap(), random.u8(..) & random.u8(..) & !0x11);
        input.header = Header::Names;
        let mut records = job(InputFormat::Delimited(input), Output { partitions, ..Output::plain(format) });
        if random.bool() {
            records.columns = typed_columns(&mut random);
        }
        let text = "c1,c2,c3,c4,c5,c6\n".to_owned() + &delimited_text(&mut random);
        written[usize::from(is_partitioned)] += same_one_by_one(&records, &text);
    }
    assert!(written.iter().all(|&count| count > 500), "the fast path wrote only {written:?} records");
}

fn typed_columns(random: &mut Rng) -> Columns {
    let pattern = random.choice([None, None, Some("%Y-%m-%d"), Some("%Y-%m-%d %H:%M:%S.%3f")]).unwrap();
    let date = pattern.map_or(DateForm::YearFirst, |pattern| DateForm::Pattern(pattern.into()));
    let decimal = |precision, scale| ValueType::Decimal { precision, scale };
    let number = random.choice([ValueType::Double, ValueType::Double, decimal(3, 1), decimal(2, 2)]).unwrap();
    let types = [
        ValueType::String,
        ValueType::Long,
        number,
        ValueType::Boolean,
        ValueType::Date(vec![date]),
        ValueType::String,
    ];
    let column = |(at, own)| Column { name: Some(format!("c{}", at + 1)), ..Column::new(Origin::Index(at), own) };
    Columns::Listed(types.into_iter().enumerate().map(column).collect())
}

fn delimited_text(random: &mut Rng) -> String {
    let line = |_| {
        let fields = [&TEXTS[..], &LONGS, &DOUBLES, &BOOLEANS, &DATES, &TEXTS].map(|choices| value(random, choices));
        fields.join(",") + random.choice(["\n", "\n", "\n", "\r\n", "\n\n", "\r"]).unwrap()
    };
    (0..20).map(line).collect()
}

#[test]
fn json_records_are_written_the_same() {
    let values = [
        "\"a\"",
        "12",
        "true",
        "null",
        "\"\"",
        "\"a,b;\"",
        "\"a\\\"b\"",
        "\"\t\"",
        "\"}\"",
        "[1]",
        "{}",
        "1.50",
        "01",
        "1.",
        "-0",
        "nul",
        "\"a",
        "",
    ];
    let mut random = Rng::with_seed(19);
    let mut written = 0;
    for _ in 0..1000 {
        let format = Json { encoding: "UTF-8".into(), array: false, lines: true, reference: Vec::new() };
        let line = |_| {
            let [a, b] = [(); 2].map(|()| value(&mut random, &values));
            match random.u8(..12) {
                0 => format!("{{\"b\":{b},\"a\":{a}}}\n"),
                1 => format!("{{\"a\": {a}, \"b\": {b}}}\r\n"),
                2 => format!("{{\"a\":{a},\"b\":{b},\"c\":1}}\n"),
                3 => format!("{{\"a\":{a}}}{{\"b\":{b}}}\n"),
                _ => format!("{{\"a\":{a},\"b\":{b}}}\n"),
            }
        };
        let text = "{\"a\":1,\"b\":2}\n".to_owned() + &(0..20).map(line).collect::<String>();
        written += same_one_by_one(&job(InputFormat::Json(format), output(&mut random)), &text);
    }
    assert!(written > 1000, "the fast path wrote only {written} records");
}
