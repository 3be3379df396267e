//! Draws on disk, as an uncompressed Zarr 2 store in ArviZ's layout. The book specifies it.

mod folder;
mod group;
mod manifest;

pub use folder::Folder;
pub use group::Group;
pub use manifest::Manifest;
