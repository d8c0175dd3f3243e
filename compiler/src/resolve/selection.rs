//! Expands table wildcards, and decides which columns are read.

use consign_database::{Connection, Kind, TableEntry};
use consign_manifest::names::{Names, loose};
use consign_manifest::{
    Column, Columns, DataType, DatabaseLink, DestinationTable, Exit, Origin, TableName, TypedColumn, Work,
};
use consign_value::ValueType;

use crate::failure::{Failure, Result};
use crate::job::{Job, Select, is_same_server, usual_schema};
use crate::pattern::{Matcher, sql};

/// The kind in which a field goes from one collection to another as it is.
pub const EXACT: &str = "exact";

/// The tables that match `pattern`, sorted by name. Partitions and views that would repeat rows are left out.
pub fn matching_tables(
    job: &Job,
    pattern: &TableName,
    link: &DatabaseLink,
    connection: &mut Connection,
) -> Result<Vec<TableName>> {
    let matcher = Matcher::wildcards([&*pattern.name]).map_err(|reason| Failure::new(Exit::Invalid, reason))?;
    let load = job.transfer.table_writer().map(|writer| &writer.load);
    let load = load.filter(|load| is_same_server(&load.link, link));
    let is_written = |name: &str| {
        load.is_some_and(|load| {
            let schemas = [usual_schema(link), usual_schema(&load.link)];
            load.tables.iter().any(|table| sql::is_same_table(&pattern.beside(name), table, schemas))
        })
    };
    let is_wanted = |name: &String| matcher.matches(name) && !TableName::is_reserved(name) && !is_written(name);
    let is_part_of_other = |entry: &TableEntry| entry.parents.iter().any(|parent| matcher.matches(parent));
    let mut entries = connection.tables(pattern.schema.as_deref())?;
    entries.retain(|entry| is_wanted(&entry.name) && !is_part_of_other(entry));
    // A view that matches together with tables probably repeats their rows.
    if entries.iter().any(|entry| !entry.is_view) {
        entries.retain(|entry| !entry.is_view);
    }
    if entries.is_empty() {
        return Err(Failure::new(Exit::NotReady, format!("no table in {} matches {pattern}", link.locate())));
    }
    entries.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(entries.iter().map(|entry| pattern.beside(&entry.name)).collect())
}

/// The SQL between `SELECT` and `FROM`. `from` is a table, as SQL.
pub fn select_list(select: &Select, from: &str, label: &str, connection: &mut Connection) -> Result<String> {
    let syntax = connection.engine.syntax();
    let names = match select {
        Select::Sql(sql) => return Ok(sql.clone()),
        Select::All => return Ok(with_hidden(from, connection)?.map_or("*".into(), |names| syntax.list(&names))),
        Select::Only(names) | Select::AllBut(names) => names,
    };
    let everything = with_hidden(from, connection)?.map_or("*".into(), |names| syntax.list(&names));
    let all = match describe(&format!("SELECT {everything} FROM {from}"), label, connection) {
        // The user may have the right to some columns only.
        Err(error) if error.kind == Kind::Denied && matches!(select, Select::Only(_)) => return Ok(syntax.list(names)),
        all => all.map_err(of_source)?,
    };
    let named = names.iter().map(|name| Ok(&column(&all, name, label)?.name)).collect::<Result<Vec<_>>>()?;
    if matches!(select, Select::Only(_)) {
        return Ok(syntax.list(named));
    }
    Ok(syntax.list(all.iter().map(|column| &column.name).filter(|name| !named.contains(name))))
}

/// The load of a job that copies fields between two collections, and changes none of them.
pub fn exact_load<'j>(job: &'j Job, link: &DatabaseLink) -> Option<&'j DestinationTable> {
    let Work::Records(records) = &job.transfer.work else { return None };
    let (Columns::All { then: columns, .. } | Columns::Listed(columns)) = &records.columns;
    let is_changed = |it: &Column| {
        matches!(it.from, Origin::Name(_) | Origin::Index(_))
            && (it.value_type != ValueType::Any || it.output_format.is_some())
    };
    let load = &job.transfer.table_writer()?.load;
    (load.link.engine == link.engine && records.transforms.is_empty() && !columns.iter().any(is_changed))
        .then_some(load)
}

/// The select list for a collection, with the kind in which each field is read. An `exact` copy keeps every type.
pub fn field_list(
    select: &Select,
    from: &str,
    label: &str,
    exact_load: Option<&DestinationTable>,
    connection: &mut Connection,
) -> Result<String> {
    let field = |name: &String| TypedColumn { name: name.clone(), data_type: DataType::Untyped, native: String::new() };
    let mut fields = match select {
        Select::Sql(list) if list != "*" => {
            let Some(load) = exact_load else { return Ok(list.clone()) };
            let mut fields = describe(&format!("SELECT {list} FROM {from}"), label, connection).map_err(of_source)?;
            // Plain JSON would turn the ids and dates in a subdocument into strings.
            for (field, written) in fields.iter_mut().zip(&load.fields) {
                if field.native == "any" && written.native == "json" {
                    field.native = "extended".into();
                }
            }
            return Ok(fields.iter().map(|field| connection.engine.selected(field)).collect::<Vec<_>>().join(", "));
        }
        Select::Only(names) => names.iter().map(field).collect(),
        _ => describe(&format!("SELECT * FROM {from}"), label, connection).map_err(of_source)?,
    };
    let is_exact = exact_load.is_some();
    // A listed name with a dot is a path.
    for field in fields.iter_mut().filter(|it| is_exact && (matches!(select, Select::All) || !it.name.contains('.'))) {
        field.native = EXACT.into();
    }
    Ok(fields.iter().map(|field| connection.engine.selected(field)).collect::<Vec<_>>().join(", "))
}

/// The names of all of a table's columns, if `*` would miss invisible ones. A key that the server generated is left
/// out.
fn with_hidden(from: &str, connection: &mut Connection) -> Result<Option<Vec<String>>> {
    let Some(name) = sql::table_name(from, connection.engine.facts().name) else { return Ok(None) };
    let mut columns = match connection.table(&name) {
        Err(error) if error.kind == Kind::Transient => return Err(error.into()),
        table => table.ok().flatten().unwrap_or_default().columns,
    };
    columns.retain(|column| !(column.is_hidden && column.has_counter));
    let hides_some = columns.iter().any(|column| column.is_hidden);
    Ok(hides_some.then(|| columns.into_iter().map(|column| column.name).collect()))
}

/// The names of `own` in the order of `first`. `None` if they are in that order already.
pub fn reordered<'a>(first: &[TypedColumn], own: &'a [TypedColumn], label: &str) -> Result<Option<Vec<&'a String>>> {
    if first.iter().zip(own).all(|(one, other)| loose(&one.name) == loose(&other.name)) {
        return Ok(None);
    }
    first.iter().map(|wanted| Ok(&column(own, &wanted.name, label)?.name)).collect::<Result<_>>().map(Some)
}

pub fn column<'a>(all: &'a [TypedColumn], name: &str, label: &str) -> Result<&'a TypedColumn> {
    let position = Names::new(all.iter().map(|column| &column.name)).position(name);
    Ok(&all[position.map_err(|problem| Failure::new(Exit::Invalid, format!("{label} {problem}")))?])
}

/// The columns of a query. If its table is missing, the error names a similar one.
pub fn describe(query: &str, label: &str, connection: &mut Connection) -> consign_database::Result<Vec<TypedColumn>> {
    connection.describe(query, label).map_err(|mut error| {
        if let (Kind::NoTable, [table]) = (error.kind, &sql::tables_read(query, connection.engine.facts().name)[..]) {
            error.message += &connection.table_hint(table);
        }
        error
    })
}

pub fn of_source(error: consign_database::Error) -> Failure {
    Failure::new(if error.kind == Kind::NoTable { Exit::NotReady } else { error.exit() }, error.message)
}
