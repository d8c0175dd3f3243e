//! The fast path writes rows of Parquet and ORC as the general path does. A batch of one row never takes it.

use std::sync::Arc;

use arrow_array::*;
use consign_value::ValueType;
use fastrand::Rng;

use super::fast_paths::output;
use super::*;
use crate::decode::columnar::{Calendar, ColumnarReader};
use crate::encode::EncodeFor;

const ROWS: usize = 150;
const TEXTS: [&str; 11] =
    ["a", "东京", "12", "", "a,b", "a\"b", "\"\"", "a\nb", "#a", "a\\;\t", "longer than one window of so many bytes"];

/// Random cells from `choices`, of which the first three are the usual ones.
fn cells<T: Copy>(random: &mut Rng, choices: &[T]) -> Vec<Option<T>> {
    let rarity = random.choice([1, 20, 200, 200, 200]).unwrap();
    let cell = |_| match random.u8(..rarity) {
        0 => None,
        1..8 => random.choice(choices).copied(),
        _ => random.choice(&choices[..3]).copied(),
    };
    (0..ROWS).map(cell).collect()
}

/// A random column, with a type that it is likely to be given.
fn column(random: &mut Rng) -> (ArrayRef, ValueType) {
    let date = ValueType::Date(vec![DateForm::YearFirst]);
    let doubles = [1.5, -0.25, 3.0, -0.0, 1e21, 1e-7, f64::NAN, f64::INFINITY];
    let microseconds = [0, 1_709_251_200_000_000, -1_500, 1_709_251_200_123_456, i64::MAX];
    match random.u8(..11) {
        0 => (Arc::new(Int64Array::from(cells(random, &[7, -12, 0, i64::MIN, i64::MAX]))), ValueType::Long),
        1 => (Arc::new(Int16Array::from(cells(random, &[7, -12, 0]))), ValueType::Long),
        2 => (Arc::new(Float64Array::from(cells(random, &doubles))), ValueType::Double),
        3 => (Arc::new(Float32Array::from(cells(random, &doubles.map(|it| it as f32)))), ValueType::Double),
        4 => (Arc::new(Decimal128Array::from(cells(random, &[5, -5, 0, 123_456_789_012_345]))), ValueType::Double),
        5 => (Arc::new(BooleanArray::from(cells(random, &[true, false, true]))), ValueType::Boolean),
        6 => (Arc::new(Date32Array::from(cells(random, &[0, 19_000, -1, i32::MAX]))), date),
        7 => (Arc::new(TimestampMicrosecondArray::from(cells(random, &microseconds))), date),
        8 => {
            let bytes: [&[u8]; 6] = [b"a", b"b,", b"", b"\xe4\xb8", b"\x9c", b"\xff"];
            (Arc::new(BinaryArray::from(cells(random, &bytes))), ValueType::String)
        }
        9 => (Arc::new(BinaryArray::from(cells(random, &TEXTS.map(str::as_bytes)))), ValueType::String),
        _ => (Arc::new(StringArray::from(cells(random, &TEXTS))), ValueType::String),
    }
}

#[test]
fn rows_are_written_the_same() {
    let mut random = Rng::with_seed(21);
    let mut written = 0;
    let zone = Zone::default();
    for _ in 0..600 {
        let (arrays, types): (Vec<_>, Vec<_>) = (0..random.usize(1..6)).map(|_| column(&mut random)).unzip();
        let names: Vec<_> = (0..arrays.len()).map(|at| at.to_string()).collect();
        let rows = RecordBatch::try_from_iter(names.iter().zip(arrays)).unwrap();
        let mut records = job(InputFormat::Orc, output(&mut random));
        records.columns = Columns::all(random.bool());
        if random.bool() {
            let typed = |(at, own): (_, ValueType)| {
                let choices = [own.clone(), own, ValueType::Any, ValueType::String, ValueType::Long];
                Column::new(Origin::Index(at), random.choice(choices).unwrap())
            };
            records.columns = Columns::Listed(types.into_iter().enumerate().map(typed).collect());
        }
        let slots: Vec<_> = (0..names.len()).map(|at| (at, None)).collect();
        let fields = FieldList { names: names.clone(), ..FieldList::default() };
        let encoder = Encoder::new(&records, zone, &fields, EncodeFor::Files).unwrap();
        let conversion = Conversion::new(&records, zone, Allowed::default(), fields, encoder).unwrap();
        let context =
            Context { conversion: &conversion, workers: &Workers::serial(), label: "", facts: Default::default() };
        let reader = ColumnarReader {
            format: &InputFormat::Orc,
            zone,
            aligns_by_name: false,
            typed_output: false,
            null_text: None,
            reference: Default::default(),
        };
        let binding = reader.bind(context, &names).unwrap().0;
        let calendar = Calendar { zone, is_hybrid: false };
        let [fast, general] = [ROWS, 1].map(|size| {
            let mut outcome = Outcome::default();
            for first in (0..ROWS).step_by(size) {
                outcome
                    .add(first as u64, reader.convert(&rows.slice(first, size), &slots, &binding, calendar).unwrap());
            }
            outcome
        });
        assert!(fast == general, "{records:?}\n{}\n{}", fast.output.escape_ascii(), general.output.escape_ascii());
        assert_eq!(general.on_fast_path.0, 0);
        written += fast.on_fast_path.0;
    }
    assert!(written > 10_000, "the fast path wrote only {written} rows");
}
