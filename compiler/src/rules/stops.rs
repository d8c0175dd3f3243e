//! The stops that depend on the data or on the destination. The resolver and the executor raise them, by these codes.

use crate::finding::rules;

rules! {
    EMPTY_INPUT = Error "empty-input" stops {
        summary: "The files hold no record, or only rejected ones, and the run would remove rows or files",
        why: "An empty delivery is usually a mistake by the sender, so the run exits 3 and keeps the old data. A query \
              with no rows is a valid result, and does not stop. Allow this if an empty file should clear the destination.",
        wrong: "orders.csv is empty, and the job has `writeMode: truncate`",
        right: "orders.csv is sent again",
    }
    STALE_MARKER = Error "stale-marker" stops {
        summary: "An input is over a minute newer than its done marker",
        why: "The marker probably belongs to an earlier delivery, and the file may still be growing. The run exits 3.",
        wrong: "ok.txt is from yesterday, and orders.csv from a minute ago",
        right: "the sender writes ok.txt after each delivery",
    }
    UNREADABLE_INPUT = Error "unreadable-input" stops {
        summary: "The source has a link that is broken, or that leads out of the data source's root",
        why: "The output would lack the data behind the link, so the run exits 3. If it is allowed, the link is left out.",
        wrong: "/in/b.csv -> /mnt/unmounted/b.csv",
        right: "fileFilter: a.csv",
    }
    REPLACES_ONLY_COPY = Error "replaces-only-copy" stops {
        summary: "A feed deletes its sources, and replaces what it has loaded",
        why: "The next file would replace records that exist nowhere else. If the destination changes with the date, \
              or the job is a binary copy with no `duplicateFileOpType`, only a run that would really replace \
              something stops, with exit 6.",
        wrong: "to: {writeMode: truncate}\nfeed: {afterLoad: delete}",
        right: "to: {writeMode: append}\nfeed: {afterLoad: delete}",
    }
    RENAMED_FEED = Error "renamed-feed" stops {
        summary: "A feed has no ledger yet, but another ledger at its destination lists the same files",
        why: "A ledger is found by the job's name, so a renamed job would load every file again. The run exits 6.",
        wrong: "feed: {once: true}    # in orders.yaml, renamed to partner.yaml",
        right: "feed: {once: true, name: orders}",
    }
    CASCADING_CLEAR = Error "cascading-clear" stops {
        summary: "Clearing the table would delete or change rows of another table",
        why: "`beforeImportType` runs a `DELETE`, which follows foreign keys with `ON DELETE CASCADE` or `SET NULL`.",
        wrong: "to: {tableName: customers, beforeImportType: shouldClearTable}",
        right: "to: {tableName: customers, onConflict: update}",
    }
    UNCLEARED_VIEW = Error "uncleared-view" stops {
        summary: "The job removes rows of a table whose materialized view would keep them",
        why: "Such a view gets every insert and no delete, so it would hold the rows that are loaded again twice. \
              Allow this if the job removes other rows than it loads, or if the view drops repeats.",
        wrong: "preSql: [TRUNCATE TABLE clicks]",
        right: "preSql: [TRUNCATE TABLE clicks_by_day, TRUNCATE TABLE clicks]",
    }
    REPEATED_LOAD = Error "repeated-load" stops {
        summary: "This run has added its rows to the table already",
        why: "`consign_loads` already records a load for this logical time, or of the same files for the same business \
              date. The run exits 6. `--force` allows it once.",
        wrong: "to: {tableName: orders}    # run twice for 20240301",
        right: "to: {tableName: orders, beforeImportType: whereClause, whereClause: \"day = '${bizdate}'\"}",
    }
    NO_LOAD_LOG = Error "no-load-log" stops {
        summary: "The load cannot be recorded in the load log, and no key protects the table",
        why: "A retry would double its rows. The message has the `CREATE TABLE` and `GRANT` for the database's owner. \
              `--no-load-log` skips the load log even where it could be written.",
        wrong: "GRANT INSERT ON orders TO etl",
        right: "GRANT INSERT ON orders TO etl; GRANT SELECT, INSERT, UPDATE ON consign_loads TO etl",
    }
    CHANGED_RERUN = Error "changed-rerun" stops {
        summary: "This run has appended files before, and its job or its source has changed since",
        why: "Appending again would double its rows, so the run exits 6. If it is allowed, the earlier files are \
              replaced by the new ones, as with `--replace`.",
        wrong: "consign run orders.yaml --bizdate 20240301    # after orders.csv was corrected",
        right: "consign run orders.yaml --bizdate 20240301 --replace",
    }
    ROWS_NOT_STORED = Error "rows-not-stored" stops {
        summary: "The server stored fewer rows than it was sent, and gave no error",
        why: "A trigger or a rule has dropped them, so the run exits 4 and is rolled back. Allow this where a trigger \
              sends the rows on to other tables.",
        wrong: "to: {tableName: orders}    # its trigger returns NULL for some rows",
        right: "to: {tableName: orders_2024}",
    }
    UNKNOWN_ZONE = Error "unknown-zone" stops {
        summary: "The server does not know the job's zone, and a timestamp condition is near a daylight saving change",
        why: "The server would use one offset for both ends of the window, so an hour of rows would be missing from every day's \
              run, or read twice.",
        wrong: "timeZone: America/New_York    # on a server with no time zone tables",
        right: "timeZone: \"-05:00\"",
    }
    WIDE_ROW = Error "wide-row" stops {
        summary: "A row has more fields than the skipped header",
        why: "A separator in one of its values has probably shifted the rest, so the row is rejected.",
        wrong: "id,amount\n1,1,250",
        right: "id,amount\n1,\"1,250\"",
    }
    BLANK_ROW = Error "blank-row" stops {
        summary: "A row of only separators would go into a table",
        why: "Spreadsheets leave such rows, so it is rejected. If it is allowed, it is a row of nulls and empty texts.",
        wrong: "from: {inputDirectory: in}    # a line is `,,`",
        right: "from: {inputDirectory: in, skipBlankRows: true}",
    }
    HEADER_ORDER = Error "header-order" stops {
        summary: "Two headers have the same names in another order",
        why: "Fields are taken by position under a skipped header, and within one file, so values would change \
              columns. The run exits 4.",
        wrong: r#""skipHeader": true    # a.csv has debit,credit and b.csv has credit,debit"#,
        right: "firstRowAsHeader: true",
    }
    REPEATED_HEADER = Error "repeated-header" stops {
        summary: "A line of a one-column file equals its header",
        why: "It may be a value, or the header of a file that was joined on, so the run exits 4. With more columns, such \
              a line is left out. If it is allowed, each is a record.",
        wrong: "cat a.csv b.csv > in/all.csv",
        right: "cp a.csv b.csv in/",
    }
    DOUBTFUL_HEADER = Error "doubtful-header" stops {
        summary: "The line that `skipHeader` would skip does not look like the header",
        why: "Either a title line is above the header, so the header would become a record, or an empty line is above \
              a record, so that record would be lost. The run exits 4.",
        wrong: r#""skipHeader": true    # the file starts with the line `Orders of March`"#,
        right: "skipLines: 1\nfirstRowAsHeader: true",
    }
    WRONG_ENCODING = Error "wrong-encoding" stops {
        summary: "A file looks like UTF-8 but is read as something else, or is UTF-16 with no byte order mark",
        why: "Its text would be garbled without a single bad byte, so the run exits 4.",
        wrong: r#""encoding": "UTF-16""#,
        right: r#""encoding": "UTF-16LE""#,
    }
    MISSPELT_PATH = Error "misspelt-path" stops {
        summary: "No JSON record has a column's path, but some have a key that is nearly the same",
        why: "The column would be null in every row, so the run exits 4. A key that is only absent does not stop it.",
        wrong: "columns: [{name: Amount}]",
        right: "columns: [{name: amount}]",
    }
    CUT_NUMBER = Error "cut-number" stops {
        summary: "A fixed-width line ends inside a number",
        why: "The last digits may be missing, so the record is rejected. Allow this for numbers that are aligned left, \
              in a file whose lines have lost their trailing spaces.",
        wrong: "A2000123    # the number has a width of 9",
        right: "A2000123450",
    }
    JOINED_LINES = Error "joined-lines" stops {
        summary: "A fixed-width line is as long as two records",
        why: "A line break is probably missing, and the second record would be lost, so the run exits 4.",
        wrong: "A1000123450A2000067890",
        right: "A1000123450\nA2000067890",
    }
    LOST_DIGITS = Error "lost-digits" stops {
        summary: "A whole number has lost digits, or would lose them",
        why: "`4.40306E+17` is an id that a spreadsheet has rounded, and `12.000` is twelve thousand in much of the \
              world. A float cannot hold every whole number. Such a record is rejected.",
        wrong: "columns: [{name: count, type: long}]    # 12.000",
        right: r#"columns: [{name: count, type: long, groupSeparator: ".", decimalSeparator: ","}]"#,
    }
    REPEATED_HOUR = Error "repeated-hour" stops {
        summary: "An instant falls in the hour that comes twice when summer time ends, and its column has no zone",
        why: "Its local time would be read as the instant an hour earlier, so the record is rejected.",
        wrong: "timeZone: America/New_York    # 2024-11-03 06:30 UTC into a datetime",
        right: "timeZone: UTC",
    }
    LOST_COLUMN = Error "lost-column" stops {
        summary: "The source has lost or widened a column of a table that the job creates",
        why: "Every row from now on would hold null there, or a rounded value. The run exits 1, and a time whose \
              fraction would be cut is rejected. At the destination, drop the column or give it a default, or widen it \
              too.",
        wrong: "ALTER TABLE users DROP age    -- only at the source",
        right: "ALTER TABLE users DROP age    -- at both ends",
    }
    MASS_DELETE = Error "mass-delete" stops {
        summary: "`deleteMissing` would delete over half of the table",
        why: "A source that is being restored, or the wrong one, would empty the copy too. The run exits 6, and changes \
              nothing.",
        wrong: "the source has 10 of the table's 1,000 keys",
        right: "consign run orders.yaml --allow mass-delete    # once, if the rows are meant to go",
    }
    SEVERAL_SHEETS = Error "several-sheets" stops {
        summary: "A workbook has data on several sheets, and the job names none",
        why: "All but one would be skipped. If it is allowed, the first visible sheet is read.",
        wrong: "from: {inputFormat: EXCEL_FILE}",
        right: r#"from: {inputFormat: EXCEL_FILE, sheet: "*"}"#,
    }
}

#[test]
fn every_stop_of_a_run_is_explained() {
    let codes = consign_manifest::Stop::ALL.iter().map(|stop| stop.code());
    let explained = RULES.iter().map(|rule| rule.code);
    assert_eq!(std::collections::BTreeSet::from_iter(codes), explained.collect());
}
