use consign_manifest::TypedColumn;

/// What a table that is written to is like.
#[derive(Clone, PartialEq)]
pub struct Shape {
    pub columns: Vec<TypedColumn>,
    /// The columns that the server computes, and that take no value.
    pub generated: Vec<String>,
    pub primary_key: Vec<String>,
    /// The primary key among them.
    pub unique_keys: Vec<Vec<String>>,
    pub has_transactions: bool,
    /// `COPY` refuses views and row security, and passes over rules.
    pub(crate) takes_bulk: bool,
    /// Some column is `GENERATED ALWAYS AS IDENTITY`.
    pub(crate) has_identity: bool,
}
