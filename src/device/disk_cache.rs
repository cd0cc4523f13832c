//! Compiled kernels on disk. An entry is a SHA-256 of its key and image, then the image.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::HEADERS;

pub struct DiskCache {
    dir: PathBuf,
    /// Has digested the compiler's identity and every header.
    toolchain: Sha256,
}

impl DiskCache {
    pub fn new(dir: PathBuf, compiler_identity: &str) -> Self {
        let mut toolchain = Sha256::new();
        let headers = HEADERS.iter().flat_map(|&(name, text)| [name, text]);
        for part in headers.chain([compiler_identity]) {
            toolchain.update(Sha256::digest(part));
        }
        Self { dir, toolchain }
    }

    pub fn has(&self, source: &str) -> bool {
        self.path(source).exists()
    }

    /// `None` if the entry is missing or damaged.
    pub fn read(&self, source: &str) -> Option<Vec<u8>> {
        let entry = fs::read(self.path(source)).ok()?;
        let (checksum, image) = entry.split_first_chunk()?;
        (*checksum == self.digest(source, image)).then(|| image.to_vec())
    }

    /// Other processes see the whole entry or none.
    pub fn write(&self, source: &str, image: &[u8]) -> io::Result<()> {
        // Entries are code that will be run, so no one else may write them.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(&self.digest(source, image))?;
        file.write_all(image)?;
        file.persist(self.path(source))?;
        Ok(())
    }

    fn path(&self, source: &str) -> PathBuf {
        let name: String = self.digest(source, &[]).map(|byte| format!("{byte:02x}")).concat();
        self.dir.join(name)
    }

    fn digest(&self, source: &str, image: &[u8]) -> [u8; 32] {
        self.toolchain.clone().chain_update(source).chain_update(image).finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_belongs_to_one_source_and_one_compiler() {
        let dir = tempfile::tempdir().unwrap();
        let cache = |identity| DiskCache::new(dir.path().into(), identity);
        cache("13.0 sm_90").write("source", b"image").unwrap();
        assert_eq!(cache("13.0 sm_90").read("source").unwrap(), b"image");
        assert_eq!(cache("13.0 sm_90").read("other source"), None);
        assert_eq!(cache("13.0 sm_75").read("source"), None);
    }
}
