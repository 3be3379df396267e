//! Draws on disk, as an uncompressed Zarr 2 store in ArviZ's layout. The book specifies it.

mod folder;
mod manifest;

pub use folder::Folder;
pub use manifest::Manifest;
