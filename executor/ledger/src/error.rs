pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] consign_storage::Error),
    #[error(transparent)]
    Database(#[from] consign_database::Error),
    #[error("the ledger {0} is damaged, or of a later version. Restore it: without it, files would be loaded again")]
    Damaged(String),
}
