//! The keys of `from` and `to` for a database.

use crate::dialect::Dialect;
use crate::dialect::datasources;
use crate::pattern::sql;
use consign_database::{facts, syntax};
use consign_manifest::{
    Column, DatabaseLink, Defaulted, EngineName, Matching, OnConflict, OnNewColumn, Origin, TableName,
};

use crate::dialect::lowering::Lowering;
use crate::dialect::tables::{Load, SqlList};
use crate::finding::Span;
use crate::job::{Reader, RowSource, Rows, Select, TableReader, TableSet, Writer};
use crate::rules::{keys, tables};
use crate::schema::{Key, choices, sections};

sections! {
    pub struct QueryKeys {
        /// The table's schema, or its database where the two are the same. Default: the connection's.
        schema_name: Key<String>,
        /// The table to read. With `*`, every table that matches.
        table_name: Key<String>,
        /// Tables that each go to a destination of their own: names, and wildcards for base tables. `!` before one
        /// leaves it out. `${table}` stands for each one's name.
        tables: Key<Vec<Key<String>>>,
        /// One query, in place of a table.
        sql: Key<String>,
        /// Whether `sql` applies. Default: true if `sql` is set.
        use_sql: Key<bool>,
        /// The condition that the table's rows must meet.
        where_clause: Key<String>,
        /// An integer column. The rows are read in `numExtractors` ranges of it.
        partition_column: Key<String>,
    }

    pub struct LoadKeys {
        /// The table's schema, or its database where the two are the same. Default: the connection's.
        schema_name: Key<String>,
        /// The table to write. Records are matched to its columns by name, or by position if they have none.
        /// Default with `from.tables`: the source's name.
        pub table_name: Key<String>,
        /// The table's columns to fill, matched to the records' columns by position.
        columns: Key<Vec<Key<String>>>,
        /// Whether Consign creates the table, from the names and types of the columns.
        #[schemars(extend("default" = "DO_NOTHING"))]
        table_preparation: Key<Preparation>,
        /// Deletes every row first with `shouldClearTable`, or those that `whereClause` names.
        #[schemars(extend("default" = "none"))]
        before_import_type: Key<Clearing>,
        /// The same as `beforeImportType: shouldClearTable`, from older exports.
        should_clear_table: Key<bool>,
        /// The rows that `beforeImportType: whereClause` deletes.
        where_clause: Key<String>,
        /// What to do with a row whose key already exists. With `update` the last row wins, and `skip` counts the row
        /// as filtered. `replace` deletes the old row first, if the database supports that.
        #[schemars(extend("default" = "reject"))]
        on_conflict: Key<Conflict>,
        /// The key columns for `onConflict`, and the primary key of a table that Consign creates. Default: the table's
        /// primary key.
        key: Key<Vec<Key<String>>>,
        /// What to do with a column that the table lacks. Default: `add` if the job creates the table, else `fail`.
        on_new_column: Key<NewColumn>,
        /// Commits an upsert in batches of this many rows, so that it holds no lock for long. Default: one transaction.
        #[schemars(extend("minimum" = 1))]
        commit_every: Key<u64>,
        /// Statements that run before the rows.
        pre_sql: SqlList,
        /// Statements that run after the rows.
        post_sql: SqlList,
    }
}

choices! {
    #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
    enum Preparation {
        DoNothing,
        CreateWhenNotExist,
        DropAndCreate,
    }

    #[serde(rename_all = "camelCase")]
    enum Clearing {
        None,
        ShouldClearTable,
        WhereClause,
    }

    #[serde(rename_all = "lowercase")]
    enum NewColumn {
        Add,
        Fail,
        Ignore,
    }

    #[serde(rename_all = "lowercase")]
    #[schemars(extend("x-aliases" = {"EXCEPTION": "reject", "INSERT": "reject"}))]
    enum Conflict {
        Reject,
        Update,
        Skip,
        Replace,
    }
}

fn database(link: &Key<String>, owner: Span, lowering: &mut Lowering) -> DatabaseLink {
    if !link.is_set() {
        keys::missing("link", "a table", link.blank_span_or(owner), lowering.findings)
            .help(datasources::name_a_database());
    }
    lowering.database(link, None)
}

impl QueryKeys {
    pub fn is_set(&self) -> bool {
        self.table_name.is_set() || self.sql.is_set() || self.tables.is_set()
    }

    /// Converts the keys to a table reader. `listed` holds the job's `columns`, if it has any.
    pub fn lower(&self, link: &Key<String>, listed: Option<&[Column]>, owner: Span, lowering: &mut Lowering) -> Reader {
        let link = database(link, owner, lowering);
        let engine = link.engine;
        if self.tables.is_set() {
            self.table_set(&link, lowering);
        }
        let own_table = lowering.scope.table.clone().filter(|_| !self.table_name.is_set());
        let rows = if self.use_sql.is(true) || (self.sql.is_set() && !self.use_sql.is(false)) {
            if !self.sql.is_set() {
                keys::missing("sql", "`useSql`", self.use_sql.span, lowering.findings);
            }
            tables::query_overrides("sql", &[("tableName", self.table_name.span_if_set())], false, lowering.findings);
            let is_written_by_hand = lowering.dialect == Dialect::Cdm;
            tables::query_overrides(
                "sql",
                &[("whereClause", self.where_clause.span_if_set())],
                is_written_by_hand,
                lowering.findings,
            );
            Rows::Query(lowering.fragment(&self.sql, engine).unwrap_or_default())
        } else {
            if !self.table_name.is_set() && own_table.is_none() {
                keys::missing(
                    "tableName` or `sql",
                    "a database's `from`",
                    self.table_name.blank_span_or(owner),
                    lowering.findings,
                );
            }
            if self.schema_name.known().is_some_and(|schema| schema.contains('*')) {
                keys::unsupported("a wildcard in `schemaName`", self.schema_name.span, lowering.findings);
            }
            let table = TableName {
                schema: self.schema_name.get().cloned(),
                name: own_table.unwrap_or(self.table_name.value()),
            };
            let columns = select(listed.unwrap_or_default());
            let filter = lowering.condition(&self.where_clause, engine);
            if self.table_name.value().contains('*') {
                Rows::Tables { pattern: table, columns, filter }
            } else {
                Rows::Table { table: syntax(engine).table(&table), columns, filter }
            }
        };
        let sources = vec![RowSource { links: vec![link], guards: Vec::new(), rows: vec![rows] }];
        let split_by =
            self.partition_column.get().filter(|_| !facts(engine).has_documents).map(|name| syntax(engine).quote(name));
        Reader::Tables(Box::new(TableReader { sources, split_by, must_split: true }))
    }

    fn table_set(&self, link: &DatabaseLink, lowering: &mut Lowering) {
        let patterns: Vec<_> = self.tables.items().iter().map(Key::value).collect();
        if patterns.iter().all(|pattern| pattern.starts_with('!')) && !self.tables.is_unknown() {
            lowering.conflict(self.tables.span, "this takes no table", r#"start the list with "*""#);
        }
        for (name, key) in [("tableName", &self.table_name), ("sql", &self.sql)] {
            if key.is_set() && !key.holds_parameter() && lowering.is_template() {
                let message = format!("with this `{name}`, each of `tables` would get the same rows");
                lowering.conflict(
                    key.span,
                    &message,
                    "remove it, use `${table}` in it, or move it under one table in `tables`",
                );
            }
        }
        let schema = self.schema_name.get().cloned();
        lowering.tables = Some(TableSet { link: link.clone(), schema, patterns, overridden: Vec::new() });
    }
}

/// The columns to select: only the named ones, or all if any is chosen by its index.
fn select(listed: &[Column]) -> Select {
    let mut names = Vec::new();
    for column in listed {
        match &column.from {
            Origin::Index(_) => return Select::Sql("*".into()),
            Origin::Name(name) if !names.contains(name) => names.push(name.clone()),
            _ => {}
        }
    }
    if names.is_empty() { Select::All } else { Select::Only(names) }
}

impl LoadKeys {
    /// Converts the keys to a table writer. `width` is the number of columns in a record, if the job determines it.
    pub fn lower(&self, link: &Key<String>, width: Option<usize>, owner: Span, lowering: &mut Lowering) -> Writer {
        let own_table = lowering.scope.table.clone().filter(|_| !self.table_name.is_set());
        if !self.table_name.is_set() && own_table.is_none() {
            keys::missing("tableName", "a database's `to`", self.table_name.blank_span_or(owner), lowering.findings);
        }
        let is_known = lowering.is_database(link);
        let link = database(link, owner, lowering);
        let engine = link.engine;
        let names = |list: &Key<Vec<Key<String>>>| list.items().iter().map(Key::value).collect::<Vec<_>>();
        let before = lowering.statement_list(&self.pre_sql, engine);
        // The clearing and the load log must mean the table that the rows go to.
        let switched = || {
            before
                .iter()
                .rev()
                .find_map(|(statement, _)| sql::search_path(statement, engine))
                .and_then(sql::first_schema)
        };
        let table = TableName {
            schema: self.schema_name.get().cloned().or_else(switched),
            name: own_table.unwrap_or(self.table_name.value()),
        };
        let written = syntax(engine).table(&table);
        let clearing = if self.table_preparation.is(Preparation::DropAndCreate) {
            Some((format!("DROP TABLE IF EXISTS {written}"), self.table_preparation.span))
        } else {
            self.clearing(&written, engine, lowering)
        };
        let create = !self.table_preparation.is(Preparation::DoNothing);
        let on_conflict = match self.on_conflict.get() {
            Some(Conflict::Update) => OnConflict::Update(Vec::new()),
            Some(Conflict::Skip) => OnConflict::Skip,
            Some(Conflict::Replace) if is_known && !consign_database::engine(engine).replaces_rows() => {
                let message = format!("{} cannot replace rows", facts(engine).title);
                lowering.conflict(self.on_conflict.span, &message, "use `update`");
                OnConflict::Reject
            }
            Some(Conflict::Replace) => OnConflict::Replace,
            Some(Conflict::Reject) | None => OnConflict::Reject,
        };
        if on_conflict == OnConflict::Reject && !create && !self.on_conflict.is_unknown() {
            keys::no_effect(
                &[("key", self.key.span_if_set())],
                "without `onConflict` or `tablePreparation`",
                lowering.findings,
            );
        }
        if self.columns.get().is_some() {
            tables::column_count(self.columns.items().len(), width, self.columns.span, lowering.findings);
        }
        let matching = if self.columns.is_set() { Matching::Listed(names(&self.columns)) } else { Matching::Names };
        let tables = vec![(table, written)];
        let after = lowering.statement_list(&self.post_sql, engine);
        let key = names(&self.key);
        let defaulted = Defaulted::None;
        let on_new_column = match self.on_new_column.get() {
            Some(NewColumn::Add) => OnNewColumn::Add,
            Some(NewColumn::Ignore) => OnNewColumn::Ignore,
            None if create && matching == Matching::Names => OnNewColumn::Add,
            Some(NewColumn::Fail) | None => OnNewColumn::Fail,
        };
        if matching != Matching::Names {
            keys::no_effect(
                &[("onNewColumn", self.on_new_column.span_if_set())],
                "beside `columns`",
                lowering.findings,
            );
        }
        lowering.table_writer(Load {
            link,
            tables,
            matching,
            on_conflict,
            key,
            defaulted,
            create,
            on_new_column,
            commit_every: self.commit_every.clone(),
            clearing,
            before,
            after,
        })
    }

    /// The statement that clears the table before the load. It uses `DELETE`, since `TRUNCATE` commits on some engines
    /// and blocks readers on others.
    fn clearing(&self, table: &str, engine: EngineName, lowering: &mut Lowering) -> Option<(String, Span)> {
        let kind = &self.before_import_type;
        if kind.is(Clearing::WhereClause) {
            if !self.where_clause.is_set() {
                keys::missing("whereClause", "this `beforeImportType`", kind.span, lowering.findings);
            }
            return Some((
                format!("DELETE FROM {table} WHERE {}", lowering.condition(&self.where_clause, engine)?),
                kind.span,
            ));
        }
        keys::no_effect(
            &[("whereClause", self.where_clause.span_if_set())],
            "unless `beforeImportType` is `whereClause`",
            lowering.findings,
        );
        if kind.is(Clearing::ShouldClearTable) && self.should_clear_table.is(false) {
            let ignored = [("shouldClearTable", self.should_clear_table.span_if_set())];
            keys::no_effect(&ignored, "beside `beforeImportType`, which clears the table", lowering.findings);
        }
        let span = if kind.is(Clearing::ShouldClearTable) {
            kind.span
        } else if self.should_clear_table.is(true) {
            self.should_clear_table.span
        } else {
            return None;
        };
        Some((format!("DELETE FROM {table}"), span))
    }
}
