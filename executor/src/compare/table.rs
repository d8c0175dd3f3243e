//! Compares the rows of a load with those of its tables.

use consign_database::rows::{self, NULL};
use consign_database::{Column, Connection, Target};
use consign_manifest::{DataType, DestinationTable, Manifest, OnConflict, RemovedRows};

use super::canonical::{Speller, cells, end_row, lines};
use super::comparison::{Comparison, Request};
use super::matching::{End, Extras, Rules, Winner};
use super::verdict::{Listing, Verdict};
use crate::error::Result;

const BLOCK_BYTES: usize = 256 << 10;

pub struct TableComparison {
    comparison: Comparison,
    targets: Vec<Target>,
    /// For each table, the SQL test for the rows that the job clears. `None` if all rows are read back.
    tests: Vec<Option<String>>,
    /// The job only adds, so the rows that are there before the load are not its own.
    has_earlier_rows: bool,
    /// The rows that a load has sent are compared, so those of a staging table if it has one.
    reads_staged: bool,
    /// For each written column, whether it is compared. An upsert may leave some as they were.
    is_compared: Vec<bool>,
    speller: Speller,
}

impl TableComparison {
    pub fn new(manifest: &Manifest, load: &DestinationTable, targets: Vec<Target>, request: Request) -> Result<Self> {
        let target = &targets[0];
        let written: Vec<_> = target.columns.iter().map(|column| column.name.clone()).collect();
        let own_key = target.own_key().map_or(Vec::new(), |key| key.columns.clone());
        let asked: Vec<_> = request.key_among(&written)?.into_iter().map(|at| written[at].clone()).collect();
        // More columns than the table's own key tell no more rows apart.
        let has_own_key = !own_key.is_empty() && own_key.iter().all(|name| asked.contains(name));
        let key = if asked.is_empty() || has_own_key { &own_key } else { &asked };
        let cleared: Vec<_> = load.tables.iter().map(|table| load.cleared_rows(table)).collect();
        let clears = cleared.iter().all(|rows| *rows != RemovedRows::Unknown);
        let is_kept = |name: &String| match &target.on_conflict {
            OnConflict::Update(updated) => !updated.contains(name) && !key.contains(name),
            _ => false,
        };
        let starts_empty = cleared.iter().all(|rows| *rows == RemovedRows::All);
        let is_compared: Vec<_> = written.iter().map(|name| starts_empty || !is_kept(name)).collect();
        let makes_table = manifest.owns_created_table() && request.is_afterwards;
        let mut rules = Rules {
            winner: match target.on_conflict {
                _ if key.len() != own_key.len() || key.iter().any(|name| !own_key.contains(name)) => Winner::All,
                OnConflict::Reject | OnConflict::Skip => Winner::First,
                OnConflict::Update(_) | OnConflict::Replace => Winner::Last,
            },
            extras: if request.whole || makes_table || clears { Extras::All } else { Extras::Doubles },
            ..Rules::default()
        };
        if targets.len() > 1 {
            rules.columns.push("table".into());
            rules.key.extend((!key.is_empty()).then_some(0));
        }
        for (at, column) in target.columns.iter().enumerate().filter(|(at, _)| is_compared[*at]) {
            if key.contains(&column.name) {
                rules.key.push(rules.columns.len());
            }
            if column.has_counter || (target.defaulted[at] && column.default.is_some()) {
                rules.filled.push(rules.columns.len());
            }
            if is_kept(&column.name) {
                rules.kept.push(rules.columns.len());
            }
            rules.columns.push(column.name.clone());
        }
        let test = |rows: RemovedRows| match rows {
            RemovedRows::Matching(test) if !request.whole => Some(test),
            _ => None,
        };
        Ok(Self {
            comparison: Comparison::new(rules),
            tests: cleared.into_iter().map(test).collect(),
            has_earlier_rows: !clears,
            reads_staged: !request.is_afterwards && !request.whole,
            is_compared,
            speller: Speller { zone: manifest.zone, offset: *manifest.logical_time.offset() },
            targets,
        })
    }

    /// Whether a record may be skipped for a row that the comparison cannot pair it with.
    pub fn has_hidden_conflicts(&self, connection: &Connection) -> bool {
        let is_staged = self.reads_staged && connection.engine.facts().staging.is_some();
        is_staged || self.targets[0].given_keys().count() > 1 || self.tests.iter().any(Option::is_some)
    }

    /// Whether `respell` has anything to do.
    pub fn needs_server(&self) -> bool {
        self.targets[0].columns.iter().any(|column| column.accepts.is_respelled)
    }

    /// Rewrites the values whose spelling only the server knows. Rows with a value that it refuses are left out.
    pub fn respell(&self, text: &[u8], connection: &mut Connection) -> Result<Vec<u8>> {
        let Target { name, columns, .. } = &self.targets[0];
        let mut table: Vec<Vec<_>> = lines(text).map(|row| rows::cells(row).collect()).collect();
        for (at, column) in columns.iter().enumerate().filter(|(_, column)| column.accepts.is_respelled) {
            let values: Vec<_> = table
                .iter()
                .filter_map(|row| row[at].as_deref())
                .map(|it| String::from_utf8_lossy(it).into())
                .collect();
            let mut spellings = connection.respell(name, column, &values)?.into_iter();
            table.retain_mut(|row| {
                let Some(cell) = &mut row[at] else { return true };
                spellings.next().flatten().map(|spelling| *cell = spelling.into_bytes().into()).is_some()
            });
        }
        let mut out = Vec::with_capacity(text.len());
        for row in table {
            for cell in row {
                match cell {
                    Some(value) => rows::escape(&value, &mut out),
                    None => out.extend_from_slice(NULL),
                }
                out.push(b'\t');
            }
            end_row(&mut out);
        }
        Ok(out)
    }

    /// Adds rows that a load sends to one of its tables. Returns how many it took: one that needs a value where it has
    /// null would be rejected.
    pub fn expect(&self, table: usize, text: &[u8]) -> Result<u64> {
        let target = &self.targets[table];
        let mut out = Vec::with_capacity(text.len() + 64);
        let mut count = 0;
        for row in lines(text) {
            let start = self.start_row(table, &mut out);
            let mut is_rejected = false;
            for (at, (cell, column)) in cells(row).zip(&target.columns).enumerate() {
                let cell = if column.has_counter && target.zero_takes_number && cell == b"0" { NULL } else { cell };
                // A trigger may give it a value.
                is_rejected |= cell == NULL
                    && !(column.is_nullable
                        || column.has_counter
                        || target.defaulted[at]
                        || target.table.may_have_triggers);
                if self.is_compared[at] {
                    self.write_cell(cell, column, &mut out);
                }
            }
            end_row(&mut out);
            if is_rejected {
                out.truncate(start);
            } else {
                count += 1;
            }
        }
        self.comparison.add(End::Source, &out).map(|()| count)
    }

    /// Reads the rows that are there before a load that only adds, so that its own can be told from them.
    pub fn read_earlier_rows(&self, connection: &mut Connection) -> Result<()> {
        if self.has_earlier_rows { self.read(connection, End::Earlier, || true) } else { Ok(()) }
    }

    /// Reads the tables back, for as long as `is_wanted`.
    pub fn read_back(&self, connection: &mut Connection, is_wanted: impl Fn() -> bool) -> Result<()> {
        self.read(connection, End::Destination, is_wanted)
    }

    fn read(&self, connection: &mut Connection, end: End, is_wanted: impl Fn() -> bool) -> Result<()> {
        let syntax = connection.engine.syntax();
        for (table, (target, test)) in self.targets.iter().zip(&self.tests).enumerate() {
            let condition = match (end, test) {
                (End::Uncleared, Some(test)) => format!("WHERE ({test}\n) IS NOT TRUE"),
                (End::Uncleared, None) => continue,
                (_, Some(test)) => format!("WHERE {test}"),
                (_, None) => String::new(),
            };
            let compared = target.columns.iter().zip(&self.is_compared).filter(|(_, is)| **is);
            let columns: Vec<_> = compared.map(|(column, _)| column).collect();
            let names: Vec<_> = columns.iter().map(|column| connection.engine.selected(&column.typed())).collect();
            let staged = if self.reads_staged { connection.staged(&target.name)? } else { None };
            let table_name = syntax.table(staged.as_ref().unwrap_or(&target.name));
            let query = format!("SELECT {} FROM {table_name} {condition}", names.join(", "));
            let mut out = Vec::new();
            let mut outcome = Ok(());
            connection.read(&query, &target.name.to_string(), &mut |text| {
                for row in lines(text) {
                    self.start_row(table, &mut out);
                    cells(row).zip(&columns).for_each(|(cell, column)| self.write_cell(cell, column, &mut out));
                    end_row(&mut out);
                }
                if out.len() < BLOCK_BYTES {
                    return true;
                }
                outcome = self.comparison.add(end, &out);
                out.clear();
                outcome.is_ok() && is_wanted()
            })?;
            outcome?;
            if !is_wanted() {
                break;
            }
            self.comparison.add(end, &out)?;
        }
        Ok(())
    }

    pub fn verdict(&self, connection: &mut Connection, listing: Option<Listing>) -> Result<Verdict> {
        // A job may load other rows than it clears, as one does that deletes the oldest day.
        if self.tests.iter().any(Option::is_some) && self.comparison.verdict(String::new(), None)?.missing > 0 {
            self.read(connection, End::Uncleared, || true)?;
        }
        let scope = |(target, test): (&Target, &Option<String>)| match test {
            Some(test) => format!("{} where {}", target.name, test.trim()),
            None => target.name.to_string(),
        };
        let tables: Vec<_> = self.targets.iter().zip(&self.tests).map(scope).collect();
        let mut place = format!("rows of {}", tables.join(", "));
        let columns = self.targets[0].columns.iter().zip(&self.is_compared);
        let left_out: Vec<_> = columns.filter(|(_, is)| !**is).map(|(column, _)| column.name.as_str()).collect();
        if !left_out.is_empty() {
            place += &format!(" (without {}, which the job does not update)", left_out.join(", "));
        }
        let mut verdict = self.comparison.verdict(place, listing)?;
        if self.targets[0].on_conflict == OnConflict::Reject {
            verdict.rejected = std::mem::take(&mut verdict.superseded);
        }
        Ok(verdict)
    }

    /// Returns where the row starts.
    fn start_row(&self, table: usize, out: &mut Vec<u8>) -> usize {
        let start = out.len();
        if self.targets.len() > 1 {
            rows::escape(self.targets[table].name.to_string().as_bytes(), out);
            out.push(b'\t');
        }
        start
    }

    #[inline]
    fn write_cell(&self, mut cell: &[u8], column: &Column, out: &mut Vec<u8>) {
        while column.accepts.padding
            && let Some(shorter) = cell.strip_suffix(b" ")
        {
            cell = shorter;
        }
        if column.accepts.has_one_null && is_json_null(cell, column.data_type) {
            cell = NULL;
        }
        self.speller.write(cell, column.data_type, out);
        out.push(b'\t');
    }
}

fn is_json_null(cell: &[u8], data_type: DataType) -> bool {
    let typed = if data_type == DataType::Untyped { rows::untag(cell) } else { (data_type, cell) };
    typed == (DataType::Json, b"null")
}
