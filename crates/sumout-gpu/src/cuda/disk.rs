//! Compiled kernels on disk, for later processes. A file holds all that its kernel was compiled
//! from, so a clash of names or a damaged file only costs a compilation. So does a folder that
//! cannot be written.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use crate::driver::Outcome;

/// The variable that names the folder. If it is empty, nothing is kept.
const FOLDER: &str = "SUMOUT_KERNEL_CACHE";
const ENDING: &str = "sumout-kernel";
/// Beyond this, the files that were used longest ago are deleted.
const MOST_BYTES: u64 = 256 << 20;

pub struct Disk {
    folder: Option<PathBuf>,
}

impl Disk {
    /// The user's own cache, which this trims.
    pub fn open() -> Self {
        let folder: Option<PathBuf> = match std::env::var_os(FOLDER) {
            Some(named) => (!named.is_empty()).then(|| named.into()),
            None => dirs::cache_dir().map(|own| own.join("sumout").join("kernels")),
        };
        let disk: Self = Self { folder };
        let _ = disk.trim(MOST_BYTES);
        disk
    }

    /// What `compile` gives, or has given for the same `recipe`.
    pub fn get(
        &self,
        recipe: &str,
        compile: impl FnOnce() -> Outcome<Vec<u8>>,
    ) -> Outcome<Vec<u8>> {
        if let Some(image) = self.read(recipe) {
            return Ok(image);
        }
        let image: Vec<u8> = compile()?;
        let _ = self.write(recipe, &image);
        Ok(image)
    }

    fn path(&self, recipe: &str) -> Option<PathBuf> {
        let name: String = format!("{:08x}.{ENDING}", crc32fast::hash(recipe.as_bytes()));
        Some(self.folder.as_ref()?.join(name))
    }

    /// A file has the recipe, a zero byte, the image's checksum and the image.
    fn read(&self, recipe: &str) -> Option<Vec<u8>> {
        let path: PathBuf = self.path(recipe)?;
        let bytes: Vec<u8> = fs::read(&path).ok()?;
        let rest: &[u8] = bytes.strip_prefix(recipe.as_bytes())?.strip_prefix(&[0])?;
        let (checksum, image) = rest.split_first_chunk()?;
        let _ = fs::File::options()
            .write(true)
            .open(path)
            .and_then(|own| own.set_modified(SystemTime::now()));
        (!image.is_empty() && *checksum == crc32fast::hash(image).to_le_bytes())
            .then(|| image.to_vec())
    }

    fn write(&self, recipe: &str, image: &[u8]) -> io::Result<()> {
        let Some((folder, path)) = self.folder.as_ref().zip(self.path(recipe)) else {
            return Ok(());
        };
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let checksum: [u8; 4] = crc32fast::hash(image).to_le_bytes();
        file.write_all(&[recipe.as_bytes(), &[0], &checksum, image].concat())?;
        file.persist(path)?;
        Ok(())
    }

    fn trim(&self, most_bytes: u64) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut files: Vec<(SystemTime, u64, PathBuf)> = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path: PathBuf = entry?.path();
            if path.extension().is_some_and(|ending| ending == ENDING) {
                let about: fs::Metadata = path.metadata()?;
                files.push((about.modified()?, about.len(), path));
            }
        }
        files.sort_unstable();
        let mut held: u64 = 0;
        for (_, len, path) in files.into_iter().rev() {
            held += len;
            if held > most_bytes {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_compiled_once_unless_its_file_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk { folder: Some(folder.path().join("new")) };
        let get = |recipe, image: &[u8]| disk.get(recipe, || Ok(image.to_vec())).unwrap();
        assert_eq!(get("a", b"first"), b"first");
        assert_eq!(get("a", b"second"), b"first");
        assert_eq!(get("b", b"other"), b"other");

        let whole = fs::read(disk.path("a").unwrap()).unwrap();
        let flipped = [&whole[..whole.len() - 1], b"!"].concat();
        let of_another = fs::read(disk.path("b").unwrap()).unwrap();
        let cut = (0..whole.len()).map(|len| whole[..len].to_vec());
        for damaged in cut.chain([flipped, of_another]) {
            fs::write(disk.path("a").unwrap(), damaged).unwrap();
            assert_eq!(get("a", b"again"), b"again");
        }
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let disk = Disk { folder: Some(file.path().join("below")) };
        assert_eq!(disk.get("a", || Ok(vec![1])), Ok(vec![1]));
    }

    #[test]
    fn trimming_deletes_the_oldest_kernels_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk { folder: Some(folder.path().into()) };
        fs::write(folder.path().join("notes.txt"), [0; 1000]).unwrap();
        for recipe in ["old", "new"] {
            disk.write(recipe, &[7; 100]).unwrap();
        }
        let old = fs::File::options().write(true).open(disk.path("old").unwrap()).unwrap();
        old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        disk.trim(150).unwrap();
        assert!(disk.read("old").is_none() && disk.read("new").is_some());
        assert!(folder.path().join("notes.txt").exists());
    }
}
