//! What every dialect that reads or writes tables shares.

use std::num::NonZeroUsize;

use consign_database::facts;
use consign_manifest::{
    Creation, DatabaseLink, Defaulted, DestinationTable, EngineName, Matching, OnConflict, OnNewColumn, Output,
    OutputFormat, Removal, RemovedRows, Statements, TableName,
};
use consign_value::IN_FULL;

use super::Dialect;
use super::lowering::Lowering;
use crate::finding::Span;
use crate::job::{TableWriter, Writer, usual_schema};
use crate::pattern::sql::{self, Effect};
use crate::rules::{self, keys};
use crate::schema::{Key, Verbatim};

pub type SqlList = Key<Vec<Key<Verbatim>>>;

/// A load into tables, as the job describes it.
pub struct Load {
    pub link: DatabaseLink,
    /// Each table's parsed name, and its SQL as written in the job.
    pub tables: Vec<(TableName, String)>,
    pub matching: Matching,
    pub on_conflict: OnConflict,
    pub key: Vec<String>,
    pub defaulted: Defaulted,
    pub create: bool,
    pub on_new_column: OnNewColumn,
    pub commit_every: Key<u64>,
    /// Consign's own statement that deletes rows or drops the table. It runs first.
    pub clearing: Option<(String, Span)>,
    pub before: Vec<(String, Span)>,
    pub after: Vec<(String, Span)>,
}

impl Lowering<'_> {
    /// Splits one value into SQL statements. Returns none if the SQL is invalid.
    pub fn statements(&mut self, key: &Key<impl AsRef<str>>, engine: EngineName) -> Vec<String> {
        let Some(text) = key.get().map(AsRef::as_ref) else { return Vec::new() };
        if facts(engine).has_documents {
            self.conflict(
                key.span,
                &format!("{} takes no SQL", facts(engine).title),
                "choose documents with `whereClause`",
            );
            return Vec::new();
        }
        let insertions = self.scope.insertions.get(&key.span).map_or(&[][..], Vec::as_slice);
        if !key.is_unknown() && !rules::sql::check(text, insertions, engine, key.span, self.findings) {
            return Vec::new();
        }
        sql::statements(text, engine).into_iter().map(String::from).collect()
    }

    pub fn statement_list(&mut self, list: &SqlList, engine: EngineName) -> Vec<(String, Span)> {
        let each =
            |key: &Key<Verbatim>| self.statements(key, engine).into_iter().map(|it| (it, key.span)).collect::<Vec<_>>();
        list.items().iter().flat_map(each).collect()
    }

    /// Reads a value that holds one piece of SQL: a query, a condition or a name. A second statement is reported.
    pub fn fragment(&mut self, key: &Key<impl AsRef<str>>, engine: EngineName) -> Option<String> {
        let statements = self.statements(key, engine);
        if statements.len() > 1 && !key.is_unknown() {
            self.findings
                .add(&rules::sql::INVALID_SQL, key.span, "this may be only one statement")
                .help("remove what follows the `;`");
        }
        statements.into_iter().next()
    }

    /// Reads the condition that rows or documents must meet.
    pub fn condition(&mut self, key: &Key<impl AsRef<str>>, engine: EngineName) -> Option<String> {
        // Where the data source is not known, the form tells.
        if !facts(engine).has_documents && !key.get()?.as_ref().trim_start().starts_with('{') {
            return self.fragment(key, engine);
        }
        let insertions = self.scope.insertions.get(&key.span).map_or(&[][..], Vec::as_slice);
        let json = match key.known() {
            Some(text) => rules::sql::filter(text.as_ref(), insertions, key.span, self.findings)?,
            None => key.get().map(|_| r#"{"unknown":0}"#.into())?,
        };
        Some(if json == "{}" { "1 = 1".into() } else { consign_database::engine(engine).matching(&json) })
    }

    pub fn table_writer(&mut self, load: Load) -> Writer {
        let Load { link, matching, on_conflict, key, defaulted, .. } = load;
        let engine = link.engine;
        let clearing = load.clearing.as_ref().map(|(statement, _)| statement.clone());
        let mut before = self.for_each_table(load.before, &load.tables, engine);
        // A setting that must be made outside the transaction does not take the clearing with it.
        let is_early_setting =
            |(it, _): &&(String, Span)| sql::changes_session(it, engine) && Effect::of(it, engine) == Effect::Commits;
        let settings = before.iter().take_while(is_early_setting).count();
        before.splice(settings..settings, load.clearing);
        let after = self.for_each_table(load.after, &load.tables, engine);
        let tables: Vec<_> = load.tables.into_iter().map(|(table, _)| table).collect();
        let is_loaded =
            |table: &TableName| tables.iter().any(|own| sql::is_same_table(own, table, [usual_schema(&link); 2]));

        let changes_role = before.iter().any(|(statement, _)| sql::new_role(statement, engine).is_some());
        let first_removals = removals(&before, clearing.as_ref(), engine, |table| changes_role && is_loaded(table));
        let last_removals = removals(&after, clearing.as_ref(), engine, |_| false);
        let all_rows = first_removals.iter().filter(|(removal, _)| removal.rows == RemovedRows::All);
        let emptied: Vec<_> = all_rows.map(|(removal, span)| (removal.table.clone(), *span)).collect();
        rules::tables::empties_other(&emptied, &tables, &link, self.findings);
        // A table with a date in its name is a different table each day.
        let is_dated = |table: &TableName| table.name.contains(|c: char| c.is_ascii_digit());
        self.clears_same_rows = emptied.iter().any(|(table, _)| is_loaded(table) && !is_dated(table));
        let clears_own_rows = first_removals.iter().any(|(removal, _)| is_loaded(&removal.table));
        let may_end_empty = last_removals.iter().any(|(removal, _)| is_loaded(&removal.table))
            || after.iter().any(|(statement, _)| sql::is_opaque(statement, engine));

        if let Some(span) = load.commit_every.span_if_set() {
            if facts(engine).staging.is_some() {
                self.conflict(
                    span,
                    "a load into this database is staged, so it has no batches",
                    "remove `commitEvery`",
                );
            } else if on_conflict == OnConflict::Reject {
                self.conflict(
                    span,
                    "a retry after some batches would add their rows again",
                    "make the load an upsert, or remove `commitEvery`",
                );
            } else if !before.is_empty() {
                self.conflict(
                    span,
                    "a retry after some batches would run the first statements again",
                    "remove them, or `commitEvery`",
                );
            }
        }
        let [before, after] = [before, after].map(|list| list.into_iter().map(|(statement, _)| statement).collect());
        let is_like_datax = !self.is_cdm();
        let load = DestinationTable {
            statements: Statements { is_isolated: is_like_datax, ..arrange(before, after, engine, is_loaded) },
            removals: first_removals.into_iter().chain(last_removals).map(|(removal, _)| removal).collect(),
            link,
            tables,
            matching,
            fields: Vec::new(),
            on_conflict,
            key,
            conflicts_only_on_key: self.dialect == Dialect::Cdm,
            defaulted,
            zero_takes_number: is_like_datax && facts(engine).numbers_zero,
            create: load.create.then_some(Creation::FromRecords),
            not_copied: Vec::new(),
            on_new_column: load.on_new_column,
            needs_every_column: false,
            delete_missing: None,
            commit_every: NonZeroUsize::new(load.commit_every.value() as usize),
            reads_first: false,
            log: None,
        };
        Writer::Table(Box::new(TableWriter { load, clears_own_rows, may_end_empty, emptied }))
    }

    /// Repeats each statement with `@table` for every table. Drops `BEGIN` and `COMMIT`, since Consign manages the
    /// transaction.
    fn for_each_table(
        &mut self,
        mut list: Vec<(String, Span)>,
        tables: &[(TableName, String)],
        engine: EngineName,
    ) -> Vec<(String, Span)> {
        list.retain(|(statement, span)| match Effect::of(statement, engine) {
            Effect::BeginsOrCommits => {
                keys::no_effect(&[(statement, Some(*span))], "here, since a load is one transaction", self.findings);
                false
            }
            Effect::RollsBack => {
                self.conflict(*span, "this would roll back the load", "remove it");
                false
            }
            _ => true,
        });
        let for_table = |(position, (_, written)): (usize, &(TableName, String))| {
            let own = list.iter().filter(move |(statement, _)| position == 0 || statement.contains("@table"));
            own.map(|(statement, span)| (statement.replace("@table", written), *span)).collect::<Vec<_>>()
        };
        tables.iter().enumerate().flat_map(for_table).collect()
    }
}

fn removals(
    statements: &[(String, Span)],
    clearing: Option<&String>,
    engine: EngineName,
    depends_on_role: impl Fn(&TableName) -> bool,
) -> Vec<(Removal, Span)> {
    let mut found = Vec::new();
    let mut schema = None;
    for (statement, span) in statements {
        schema = sql::search_path(statement, engine).map_or(schema, sql::first_schema);
        for mut removal in sql::removals(statement, engine) {
            removal.table.schema = removal.table.schema.or(schema.clone());
            removal.clearing = clearing.filter(|&clearing| clearing == statement).cloned();
            removal.under_role = depends_on_role(&removal.table).then(|| statement.clone());
            found.push((removal, *span));
        }
    }
    found
}

/// Groups a load's statements by whether they run before, inside or after its transaction.
fn arrange(
    mut before: Vec<String>,
    mut after_rows: Vec<String>,
    engine: EngineName,
    is_loaded: impl Fn(&TableName) -> bool,
) -> Statements {
    let commits = |statement: &String| Effect::of(statement, engine) == Effect::Commits;
    let after_last_commit = |statements: &[String]| statements.iter().rposition(commits).map_or(0, |last| last + 1);
    let reshapes = before.iter().any(|statement| sql::reshapes(statement, engine));
    let before_rows = before.split_off(after_last_commit(&before));
    let after_commit = after_rows.split_off(after_rows.iter().position(commits).unwrap_or(after_rows.len()));
    // Truncating a destination table can be reordered with `SET` and other `TRUNCATE` statements.
    let is_independent = |statement: &String| ["set", "truncate"].contains(&sql::verb(statement, engine).as_str());
    let first = before.iter().rposition(|statement| !is_independent(statement)).map_or(0, |last| last + 1);
    let truncated_table =
        |statement: &str| sql::removals(statement, engine).pop().map(|it| it.table).filter(&is_loaded);
    let truncations = before.extract_if(first.., |statement| truncated_table(statement).is_some());
    let truncated = truncations.filter_map(|statement| truncated_table(&statement)).collect();
    let before_truncate = before.split_off(after_last_commit(&before));
    let in_transaction = before_rows.iter().chain(&after_rows);
    let lasting = in_transaction.clone().filter(|it| sql::outlasts_rollback(it, engine)).cloned().collect();
    let mut changed: Vec<_> = in_transaction.flat_map(|statement| sql::tables_changed(statement, engine)).collect();
    changed.retain(|table| !is_loaded(table));
    Statements {
        needs_session: before.iter().any(|statement| sql::changes_session(statement, engine)),
        before_transaction: before,
        before_truncate,
        truncated,
        before_rows,
        after_rows,
        after_commit,
        lasting,
        changed,
        reshapes,
        is_isolated: false,
    }
}

/// Writes a table's dates at full precision. Used when the job sets no date format.
pub fn write_dates_in_full(output: &mut Output) {
    match &mut output.format {
        OutputFormat::Delimited(text) => text.date_format = IN_FULL.into(),
        OutputFormat::Json { date_format } => *date_format = IN_FULL.into(),
        OutputFormat::Sql(sql) => sql.date_format = IN_FULL.into(),
        _ => {}
    }
}
