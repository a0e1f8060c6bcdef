//! Reads a local file through a mapping, and survives the file's truncation.
//!
//! Touching a mapped page that its file no longer has raises SIGBUS, which ends the process. So a
//! mapping is touched only where bytes are copied out of it. A fault during that copy
//! is caught, and the file is from then on read with system calls, which report what is wrong.
//! Whoever checks the copy's checksum also knows that the bytes cannot change afterwards.

#![expect(unsafe_code, reason = "a mapping and a signal handler")]

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use memmap2::{MmapOptions, MmapRaw};

use super::local::read_range;
use super::summed_copy::copy_with_crc;
use super::{Source, check_range, with_crcs};
use crate::{Error, Result};

pub(super) struct MappedFile {
    path: PathBuf,
    mapping: MmapRaw,
    /// Whether a fault has put zeros in the place of the file's bytes.
    has_faulted: AtomicBool,
}

impl MappedFile {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = File::open(&path).map_err(|cause| Error::io("read", path.display(), &cause))?;
        Self::of_file(&file, path)
    }

    /// Maps `file`, which was opened at `path`.
    pub fn of_file(file: &File, path: PathBuf) -> Result<Self> {
        let mapping = MmapOptions::new().map_raw_read_only(file);
        let mapping = mapping.map_err(|cause| Error::io("read", path.display(), &cause))?;
        Ok(Self { path, mapping, has_faulted: AtomicBool::new(false) })
    }

    /// The bytes in `range` as the file has them now, if the mapping has faulted.
    fn read_after_fault(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        let read = || read_range(&self.path, range).map_err(|error| error.within(self.path.display()));
        self.has_faulted.load(Ordering::SeqCst).then(read).transpose()
    }
}

impl Source for MappedFile {
    fn size_bytes(&self) -> u64 {
        self.mapping.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        check_range(&range, self.size_bytes())?;
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::<u8>::with_capacity(length);
        // SAFETY: the range lies within the mapping, and the copy fills capacity that the vector has.
        guard::during(self, || unsafe {
            self.mapping
                .as_ptr()
                .add(range.start as usize)
                .copy_to_nonoverlapping(bytes.as_mut_ptr(), length);
            bytes.set_len(length);
        });
        Ok(self.read_after_fault(range)?.unwrap_or_else(|| bytes.into()))
    }

    fn read_with_crcs(&self, range: Range<u64>, block_bytes: usize) -> Result<(Bytes, Vec<u32>)> {
        check_range(&range, self.size_bytes())?;
        let (start, end) = (range.start as usize, range.end as usize);
        let mut bytes = Vec::with_capacity(end - start);
        let mut crcs = Vec::with_capacity((end - start).div_ceil(block_bytes));
        guard::during(self, || {
            for block in (start..end).step_by(block_bytes) {
                let length = block_bytes.min(end - block);
                // SAFETY: the block lies within the mapping.
                crcs.push(unsafe { copy_with_crc(self.mapping.as_ptr().add(block), length, &mut bytes) });
            }
        });
        Ok(match self.read_after_fault(range)? {
            Some(bytes) => with_crcs(bytes, block_bytes),
            None => (bytes.into(), crcs),
        })
    }
}

/// Windows refuses to truncate a file that is mapped.
#[cfg(not(unix))]
mod guard {
    pub fn during(_: &super::MappedFile, copy: impl FnOnce()) {
        copy();
    }
}

#[cfg(unix)]
mod guard {
    use std::cell::Cell;
    use std::ffi::{c_int, c_void};
    use std::sync::OnceLock;
    use std::sync::atomic::{Ordering, compiler_fence};
    use std::{mem, ptr};

    use super::MappedFile;

    type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

    /// What the host did on SIGBUS before, and still does for every fault that is not ours.
    static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

    thread_local! {
        static COPYING: Cell<*const MappedFile> = const { Cell::new(ptr::null()) };
    }

    /// Runs `copy`, and catches its faults in the mapping of `file`.
    #[inline]
    pub fn during(file: &MappedFile, copy: impl FnOnce()) {
        PREVIOUS.get_or_init(install);
        COPYING.set(file);
        compiler_fence(Ordering::SeqCst);
        copy();
        compiler_fence(Ordering::SeqCst);
        COPYING.set(ptr::null());
    }

    fn install() -> libc::sigaction {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
        unsafe {
            let mut ours: libc::sigaction = mem::zeroed();
            let mut previous: libc::sigaction = mem::zeroed();
            ours.sa_sigaction = on_fault as Handler as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &raw const ours, &raw mut previous);
            previous
        }
    }

    /// Puts zeros in the place of the whole mapping, so that the copy can run to its end.
    fn blank(file: &MappedFile) -> bool {
        file.has_faulted.store(true, Ordering::SeqCst);
        let start = file.mapping.as_mut_ptr().cast::<c_void>();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the pages are those of this mapping, to which no reference exists.
        unsafe { libc::mmap(start, file.mapping.len(), libc::PROT_READ, flags, -1, 0) == start }
    }

    extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel's `info` is valid, and `during` borrows the file while its pointer is set.
        let (address, file) =
            unsafe { ((*info).si_addr().cast::<u8>().cast_const(), COPYING.get().as_ref()) };
        let is_within = |file: &&MappedFile| {
            let start = file.mapping.as_ptr();
            (start..start.wrapping_add(file.mapping.len())).contains(&address)
        };
        if file.filter(is_within).is_some_and(blank) {
            return;
        }
        let Some(previous) = PREVIOUS.get() else { return };
        // SAFETY: the earlier handler is called with the signature that its flags state.
        unsafe {
            match previous.sa_sigaction {
                libc::SIG_DFL | libc::SIG_IGN => {
                    libc::sigaction(signal, previous, ptr::null_mut());
                    libc::raise(signal);
                }
                handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                    mem::transmute::<usize, Handler>(handler)(signal, info, context);
                }
                handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
            }
        }
    }
}
