//! Compiled kernels on disk. An entry is a SHA-256 of its key and image, then the image.
//!
//! Processes share a folder with no lock: an entry appears whole, and may go at any time.

use std::cmp::Reverse;
use std::fs::{self, File, FileTimes};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::compiler::HEADERS;

/// Some thousands of kernels.
const MAX_BYTES: u64 = 256 << 20;
/// Listing the folder is slow, so each eviction frees one byte in this many for the next writes.
const HEADROOM_DIVISOR: u64 = 16;
/// Marks entries, half-written ones too. The folder may hold other files, which are not ours to remove.
const SUFFIX: &str = ".dfcuda";

pub struct DiskCache {
    dir: PathBuf,
    /// Has digested the compiler's identity and every header.
    toolchain: Sha256,
    max_bytes: u64,
    /// What may be written before the next eviction.
    headroom: Mutex<u64>,
    user: u32,
}

impl DiskCache {
    pub fn new(dir: PathBuf, compiler_identity: &str) -> Self {
        let mut toolchain = Sha256::new();
        let headers = HEADERS.iter().flat_map(|&(name, text)| [name, text]);
        for text in headers.chain([compiler_identity]) {
            toolchain.update(Sha256::digest(text));
        }
        // SAFETY: it has no precondition.
        let user = unsafe { libc::geteuid() };
        Self { dir, toolchain, max_bytes: MAX_BYTES, headroom: Mutex::new(0), user }
    }

    pub fn has(&self, source: &str) -> bool {
        self.open_trusted(source).is_some()
    }

    /// `None` if the entry is missing, damaged or not the user's own.
    pub fn read(&self, source: &str) -> Option<Vec<u8>> {
        let mut file = self.open_trusted(source)?;
        let mut entry = Vec::new();
        file.read_to_end(&mut entry).ok()?;
        // Eviction goes by this time, which many mounts do not keep by themselves.
        file.set_times(FileTimes::new().set_accessed(SystemTime::now())).ok();
        let (checksum, image) = entry.split_first_chunk()?;
        (*checksum == self.digest(source, image)).then(|| image.to_vec())
    }

    pub fn write(&self, source: &str, image: &[u8]) -> io::Result<()> {
        let entry = [&self.digest(source, image), image].concat();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        self.reserve(entry.len() as u64)?;
        let mut file = tempfile::NamedTempFile::with_suffix_in(SUFFIX, &self.dir)?;
        file.write_all(&entry)?;
        file.persist(self.path(source))?;
        Ok(())
    }

    fn reserve(&self, bytes: u64) -> io::Result<()> {
        let mut headroom = self.headroom.lock();
        if *headroom < bytes {
            let wanted = bytes.max(self.max_bytes / HEADROOM_DIVISOR);
            self.evict(self.max_bytes.checked_sub(wanted).ok_or(io::ErrorKind::FileTooLarge)?)?;
            *headroom = wanted;
        }
        *headroom -= bytes;
        Ok(())
    }

    /// Keeps the most recently used entries, up to this size.
    fn evict(&self, kept_bytes: u64) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.dir)?
            .flatten()
            .filter(|file| file.file_name().to_string_lossy().ends_with(SUFFIX))
            .filter_map(|file| Some((file.path(), file.metadata().ok()?)))
            .filter(|(_, file)| file.uid() == self.user)
            .collect();
        entries.sort_unstable_by_key(|(_, file)| Reverse(file.accessed().ok()));
        let mut bytes = 0;
        for (path, file) in entries {
            bytes += file.len();
            if bytes > kept_bytes {
                // Another process may have been first.
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }

    /// An entry is code that will be run, and anyone can compute a checksum.
    fn open_trusted(&self, source: &str) -> Option<File> {
        const WRITABLE_BY_OTHERS: u32 = 0o022;
        // Neither follows a link, nor waits for a pipe's writer.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(self.path(source)).ok()?;
        let metadata = file.metadata().ok()?;
        let is_own = metadata.uid() == self.user && metadata.mode() & WRITABLE_BY_OTHERS == 0;
        (metadata.is_file() && is_own).then_some(file)
    }

    fn path(&self, source: &str) -> PathBuf {
        let name: String = self.digest(source, &[]).map(|byte| format!("{byte:02x}")).concat();
        self.dir.join(name + SUFFIX)
    }

    fn digest(&self, source: &str, image: &[u8]) -> [u8; 32] {
        self.toolchain.clone().chain_update(source).chain_update(image).finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;
    use std::thread;
    use std::time::Duration;

    use super::*;

    /// With its checksum, an entry of 1,000 bytes.
    const IMAGE: [u8; 968] = [7; _];

    fn cache(dir: &Path, max_bytes: u64) -> DiskCache {
        DiskCache { max_bytes, ..DiskCache::new(dir.into(), "") }
    }

    #[test]
    fn an_entry_belongs_to_one_source_and_one_compiler() {
        let dir = tempfile::tempdir().unwrap();
        let cache = |identity| DiskCache::new(dir.path().into(), identity);
        cache("13.0 sm_90").write("source", b"image").unwrap();
        assert_eq!(cache("13.0 sm_90").read("source").unwrap(), b"image");
        assert_eq!(cache("13.0 sm_90").read("other source"), None);
        assert_eq!(cache("13.0 sm_75").read("source"), None);
    }

    #[test]
    fn entries_are_private_and_no_one_elses_are_read() {
        let dir = tempfile::tempdir().unwrap();
        let mut cache = cache(&dir.path().join("kernels"), MAX_BYTES);
        cache.write("source", &IMAGE).unwrap();
        let (entry, moved) = (cache.path("source"), dir.path().join("moved"));
        let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o777;
        assert_eq!([mode(&cache.dir), mode(&entry)], [0o700, 0o600]);

        let is_used = |cache: &DiskCache| [cache.has("source"), cache.read("source").is_some()];
        for (mode, expected) in [(0o620, false), (0o602, false), (0o644, true)] {
            fs::set_permissions(&entry, fs::Permissions::from_mode(mode)).unwrap();
            assert_eq!(is_used(&cache), [expected; 2]);
        }
        cache.user += 1;
        assert_eq!(is_used(&cache), [false; 2]);
        cache.user -= 1;
        fs::rename(&entry, &moved).unwrap();
        std::os::unix::fs::symlink(&moved, &entry).unwrap();
        assert_eq!(is_used(&cache), [false; 2]);
    }

    #[test]
    fn the_least_recently_used_entries_go_and_other_files_stay() {
        let dir = tempfile::tempdir().unwrap();
        let [notes, half_written] = ["notes", ".tmp1.dfcuda"].map(|name| dir.path().join(name));
        fs::write(&notes, [0; 9000]).unwrap();
        fs::write(&half_written, IMAGE).unwrap();
        let cache = cache(dir.path(), 3000);
        // Files' times are coarse.
        let tick = || thread::sleep(Duration::from_millis(20));
        for source in ["a", "b", "c", "d", "e"] {
            tick();
            cache.write(source, &IMAGE).unwrap();
            tick();
            cache.read("a").unwrap();
        }
        assert!(cache.write("too large", &[0; 3000]).is_err());
        let kept = ["a", "b", "c", "d", "e"].map(|source| cache.has(source));
        assert_eq!(kept, [true, false, false, true, true]);
        assert!(notes.exists() && !half_written.exists());
    }

    /// Separate caches share nothing but the folder, as processes do.
    #[test]
    fn concurrent_writers_and_evictions_leave_only_whole_entries() {
        let dir = tempfile::tempdir().unwrap();
        let work = || {
            let cache = cache(dir.path(), 20_000);
            for byte in (0..30).cycle().take(120) {
                let (source, image) = (byte.to_string(), IMAGE.map(|_| byte));
                if let Ok(entry) = fs::read(cache.path(&source)) {
                    assert_eq!(entry, [&cache.digest(&source, &image)[..], &image].concat());
                }
                // Eviction may take a file that is being written.
                cache.write(&source, &image).ok();
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        cache(dir.path(), 20_000).write("last", &IMAGE).unwrap();
        assert!((10..=20).contains(&fs::read_dir(dir.path()).unwrap().count()));
    }
}
