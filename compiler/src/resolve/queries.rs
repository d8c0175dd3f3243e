//! Turns a job's tables and queries into the manifest's queries: described, pinned, and split into ranges.

use consign_database::{Connection, Database, Kind, Table};
use consign_manifest::{DatabaseLink, Exit, Query, SourceTables, Stop};

use super::base_query::BaseQuery;
use super::daylight_saving;
use super::selection::{self, describe, of_source};
use crate::failure::{Failure, Result};
use crate::job::{Job, RowSource, Rows, TableReader, server_address};
use crate::pattern::sql;

/// The manifest's queries, and what each was made from.
pub struct Queries {
    pub source: SourceTables,
    /// For each input, its table or query, and the condition of its range.
    pub parts: Vec<(BaseQuery, Option<String>)>,
    /// The definition of the source, if that is one table and the job creates its destination.
    pub model: Option<Table>,
}

pub fn resolve(job: &Job, reader: &TableReader) -> Result<Queries> {
    let mut parts = Vec::new();
    let mut model = None;
    let mut source = SourceTables { links: Vec::new(), columns: Vec::new(), inputs: Vec::new() };
    let count: usize = reader.sources.iter().map(|source| source.rows.len()).sum();
    // With several destination tables, each takes exactly one input, so inputs cannot be split.
    let is_paired = job.transfer.table_writer().is_some_and(|writer| writer.load.tables.len() > 1);
    for rows in &reader.sources {
        let (database, mut connection) = choose(job, rows)?;
        let link = source.links.iter().position(|link| link == database.link()).unwrap_or(source.links.len());
        if link == source.links.len() {
            source.links.push(database.link().clone());
        }
        let mut base_queries = Vec::new();
        for rows in &rows.rows {
            base_queries.extend(expand(job, rows, database.link(), &mut connection)?);
        }
        if let ([only], 1, [Rows::Table { .. }]) = (&base_queries[..], count, &rows.rows[..])
            && job.transfer.table_writer().is_some_and(|writer| writer.load.create.is_some())
            && let Some(name) = sql::table_name(&only.from, database.link().engine)
        {
            model = connection.table(&name).map_err(of_source)?;
        }
        let ranges = if is_paired { 1 } else { job.transfer.speed.concurrency.div_ceil(count.max(base_queries.len())) };
        for (mut base, number) in base_queries.into_iter().zip(source.inputs.len() + 1..) {
            let label = if base.sql.is_some() && count > 1 { format!("query {number}") } else { base.label.clone() };
            let mut columns = describe(&base.select(None), &label, &mut connection).map_err(of_source)?;
            if !job.allows(Stop::UnknownZone) {
                daylight_saving::check(&base.select(None), job.zone, job.logical_time, &mut connection)?;
            }
            if source.columns.is_empty() {
                source.columns = columns.clone();
            } else if source.columns.len() != columns.len() {
                let first = &source.inputs[0].label;
                let theirs = source.columns.len();
                return Err(Failure::new(
                    Exit::Invalid,
                    format!("{label} has {} columns, but {first} has {theirs}", columns.len()),
                ));
            } else if base.is_matched
                && let Some(names) = selection::reordered(&source.columns, &columns, &label)?
            {
                base.columns = connection.engine.syntax().list(names);
                columns = describe(&base.select(None), &label, &mut connection).map_err(of_source)?;
            }
            let columns = Some(columns).filter(|columns| *columns != source.columns);
            let ranges =
                if reader.split_by.is_some() && ranges > 1 && base.has_snapshots(&mut connection) { ranges } else { 1 };
            for condition in base.ranges(reader, ranges, &mut connection)? {
                let label = condition.as_ref().map_or(label.clone(), |condition| format!("{label} where {condition}"));
                source.inputs.push(Query {
                    label,
                    link,
                    sql: base.select(condition.as_deref()),
                    columns: columns.clone(),
                    range_of: condition.is_some().then(|| base.from.clone()),
                });
                parts.push((base.clone(), condition));
            }
        }
    }
    Ok(Queries { source, parts, model })
}

/// Identifies what a source reads, however it is split and whichever of its servers answers.
pub fn identities(source: &RowSource) -> impl Iterator<Item = String> {
    let place =
        format!("{}/{}", server_address(&source.links[0]), source.links[0].database.as_deref().unwrap_or_default());
    source.rows.iter().map(move |rows| match rows {
        Rows::Table { table, filter, .. } => format!("{place} {table} {}", filter.as_deref().unwrap_or_default()),
        Rows::Tables { pattern, filter, .. } => format!("{place} {pattern} {}", filter.as_deref().unwrap_or_default()),
        Rows::Query(query) => format!("{place} {query}"),
    })
}

/// The role and then the schemas in which a session looks for tables, however it spells them.
pub fn schema_choices(link: &DatabaseLink) -> Vec<String> {
    let latest_first = || link.session.iter().rev();
    let role = latest_first().find_map(|statement| sql::new_role(statement, link.engine));
    let path = latest_first().find_map(|statement| {
        let as_written = || sql::chooses_schema(statement, link.engine).then(|| vec![statement.clone()]);
        sql::search_path(statement, link.engine).or_else(as_written)
    });
    role.map(|role| format!("role {role}")).into_iter().chain(path.unwrap_or_default()).collect()
}

/// Connects to the first server that answers and passes the guard queries.
fn choose(job: &Job, source: &RowSource) -> Result<(Database, Connection)> {
    let secrets = super::secrets_of(job);
    let databases = source
        .links
        .iter()
        .map(|link| Database::open(link, &secrets, job.zone, job.logical_time))
        .collect::<Result<Vec<_>, _>>()?;
    let try_one = |database: &Database| {
        let mut connection = database.reader()?;
        for guard in &source.guards {
            if connection.first_row(guard, "a guard in `preSql`")? != [Some("0".into())] {
                let problem = format!("`{guard}` does not give 0 in {}", database.link().locate());
                return Err(consign_database::Error::new(Kind::NoTable, problem));
            }
        }
        Ok((database.clone(), connection))
    };
    let try_all = || {
        databases[1..]
            .iter()
            .fold(try_one(&databases[0]), |first, next| first.or_else(|error| try_one(next).map_err(|_| error)))
    };
    databases[0].retrying(try_all).map_err(of_source)
}

fn expand(job: &Job, rows: &Rows, link: &DatabaseLink, connection: &mut Connection) -> Result<Vec<BaseQuery>> {
    let (tables, columns, filter) = match rows {
        Rows::Query(query) => {
            let label = "the query".into();
            let from = format!("({query}) AS query");
            return Ok(vec![BaseQuery {
                label,
                columns: "*".into(),
                from,
                filter: None,
                sql: Some(query.clone()),
                is_matched: false,
            }]);
        }
        Rows::Table { table, columns, filter } => (vec![table.clone()], columns, filter),
        Rows::Tables { pattern, columns, filter } => {
            let tables = selection::matching_tables(job, pattern, link, connection)?;
            (tables.iter().map(|table| connection.engine.syntax().table(table)).collect(), columns, filter)
        }
    };
    let base = |from: String| {
        let label = sql::table_name(&from, link.engine).map_or(from.clone(), |table| table.to_string());
        let columns = if connection.engine.facts().has_documents {
            selection::field_list(columns, &from, &label, selection::exact_load(job, link), connection)?
        } else {
            selection::select_list(columns, &from, &label, connection)?
        };
        Ok(BaseQuery {
            columns,
            label,
            from,
            filter: filter.clone(),
            sql: None,
            is_matched: matches!(rows, Rows::Tables { .. }),
        })
    };
    tables.into_iter().map(base).collect()
}
