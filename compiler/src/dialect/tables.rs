//! What every dialect that reads or writes tables shares.

use consign_manifest::value::IN_FULL;
use consign_manifest::{
    DatabaseLink, Defaulted, DestinationTable, Engine, Matching, OnConflict, Output, OutputFormat, Statements,
    TableName,
};

use super::lowering::Lowering;
use crate::finding::Span;
use crate::job::{TableWriter, Writer};
use crate::pattern::sql::{self, Effect};
use crate::rules::{self, keys};
use crate::schema::{Key, Verbatim};

pub type SqlList = Key<Vec<Key<Verbatim>>>;

/// A load as a job gives it.
pub struct Load {
    pub link: DatabaseLink,
    /// Each also as the job writes it.
    pub tables: Vec<(TableName, String)>,
    pub matching: Matching,
    pub on_conflict: OnConflict,
    pub key: Vec<String>,
    pub defaulted: Defaulted,
    pub create: bool,
    pub before: Vec<(String, Span)>,
    pub after: Vec<(String, Span)>,
}

impl Lowering<'_> {
    /// The statements in one value. There are none if it is at fault.
    pub fn statements(&mut self, key: &Key<impl AsRef<str>>, engine: Engine) -> Vec<String> {
        let Some(text) = key.get().map(AsRef::as_ref) else { return Vec::new() };
        let insertions = self.scope.insertions.get(&key.span).map_or(&[][..], Vec::as_slice);
        let is_sound = key.is_open() || rules::sql::check(text, insertions, engine, key.span, self.findings);
        sql::statements(text, engine).into_iter().filter(|_| is_sound).map(String::from).collect()
    }

    pub fn statement_list(&mut self, list: &SqlList, engine: Engine) -> Vec<(String, Span)> {
        let each =
            |key: &Key<Verbatim>| self.statements(key, engine).into_iter().map(|it| (it, key.span)).collect::<Vec<_>>();
        list.items().iter().flat_map(each).collect()
    }

    /// A query, a condition or a name, of which a value holds one at most.
    pub fn fragment(&mut self, key: &Key<impl AsRef<str>>, engine: Engine) -> Option<String> {
        let statements = self.statements(key, engine);
        if statements.len() > 1 && !key.is_open() {
            self.findings
                .add(&rules::sql::INVALID_SQL, key.span, "this may be only one statement")
                .help("remove what follows the `;`");
        }
        statements.into_iter().next()
    }

    pub fn table_writer(&mut self, load: Load) -> Writer {
        let Load { link, matching, on_conflict, key, defaulted, create, .. } = load;
        let [before, after] =
            [load.before, load.after].map(|list| self.for_each_table(list, &load.tables, link.engine));
        let removals =
            before.iter().flat_map(|(it, span)| sql::removals(it, link.engine).into_iter().map(move |it| (it, *span)));
        let emptied: Vec<_> =
            removals.filter(|(it, _)| it.condition.is_none()).map(|(it, span)| (it.table, span)).collect();
        let tables: Vec<_> = load.tables.into_iter().map(|(table, _)| table).collect();
        rules::tables::empties_other(&emptied, &tables, &link, self.findings);
        let commits = |statement: &String| Effect::of(statement, link.engine) == Effect::Commits;
        let [mut before_transaction, mut after_rows] =
            [before, after].map(|list| list.into_iter().map(|(it, _)| it).collect::<Vec<_>>());
        let before_rows =
            before_transaction.split_off(before_transaction.iter().rposition(commits).map_or(0, |last| last + 1));
        let after_commit = after_rows.split_off(after_rows.iter().position(commits).unwrap_or(after_rows.len()));
        let statements = Statements { before_transaction, before_rows, after_rows, after_commit };
        let load =
            DestinationTable { link, tables, matching, on_conflict, key, defaulted, create, statements, log: None };
        Writer::Table(Box::new(TableWriter { load, emptied }))
    }

    /// Puts each table in place of `@table`, and leaves the transaction to Consign.
    fn for_each_table(
        &mut self,
        mut list: Vec<(String, Span)>,
        tables: &[(TableName, String)],
        engine: Engine,
    ) -> Vec<(String, Span)> {
        list.retain(|(statement, span)| match Effect::of(statement, engine) {
            Effect::Brackets => {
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

/// For a table's dates, where the job gives them no format.
pub fn write_dates_in_full(output: &mut Output) {
    match &mut output.format {
        OutputFormat::Delimited(text) => text.date_format = IN_FULL.into(),
        OutputFormat::Json { date_format } => *date_format = IN_FULL.into(),
        OutputFormat::Sql(sql) => sql.date_format = IN_FULL.into(),
        _ => {}
    }
}
