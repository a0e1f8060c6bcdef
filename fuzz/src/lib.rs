//! What the fuzz targets do with an input. Each gives it valid checksums first, so that it gets to
//! the parser. Any error is fine; a panic, a hang or a huge allocation is not.

pub mod checkpoint;
#[cfg(feature = "sql")]
pub mod client_input;
#[cfg(feature = "sql")]
pub mod csv;
pub mod deletion_vector;
pub mod iceberg_metadata;
pub mod key_run;
mod lake;
mod mutate;
pub mod page;
pub mod record;
#[cfg(feature = "sql")]
pub mod source_input;
#[cfg(feature = "sql")]
pub mod statement;

use std::sync::{LazyLock, Mutex, Once};

use lakebed_format::{Resources, lock};
pub use libfuzzer_sys;
pub use mutate::mutate;

static RESOURCES: LazyLock<Resources> = LazyLock::new(|| Resources::new(1, 256 << 20).expect("a thread"));
static PANIC: Mutex<Option<String>> = Mutex::new(None);

/// Runs `target`, and fails if Lakebed's own code has panicked, even where it made an error of that.
/// That is how it has to treat a library's panic.
pub fn run(target: fn(&[u8]), input: &[u8]) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            if !panic.location().is_some_and(|place| place.file().contains("registry")) {
                eprintln!("{panic}");
                lock(&PANIC).get_or_insert(panic.to_string());
            }
        }));
    });
    target(input);
    let panic = lock(&PANIC).take();
    assert_eq!(panic, None);
}

/// The program of the target in `$module`.
#[macro_export]
macro_rules! fuzz {
    ($module:ident) => {
        use $crate::libfuzzer_sys::{self, fuzz_mutator, fuzz_target};
        use $crate::$module::{SEEDS, run};

        fuzz_target!(|input: &[u8]| $crate::run(run, input));
        fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            match $crate::mutate(&SEEDS, &data[..size], seed).filter(|input| input.len() <= max_size) {
                Some(input) => {
                    data[..input.len()].copy_from_slice(&input);
                    input.len()
                }
                None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
            }
        });
    };
}

#[cfg(all(test, feature = "sql"))]
mod tests {
    use super::*;

    #[test]
    fn the_targets_take_their_seeds_and_the_inputs_that_they_have_found() {
        macro_rules! targets {
            ($($name:ident)*) => { [$((stringify!($name), $name::run as fn(&[u8]), &*$name::SEEDS)),*] };
        }
        for (name, target, seeds) in targets!(checkpoint client_input csv deletion_vector iceberg_metadata key_run page record source_input statement)
        {
            assert!(!seeds.is_empty(), "{name}");
            seeds.iter().for_each(|seed| run(target, seed));
            let found = std::fs::read_dir(format!("{}/regressions/{name}", env!("CARGO_MANIFEST_DIR")));
            for file in found.into_iter().flatten() {
                run(target, &std::fs::read(file.unwrap().path()).unwrap());
            }
        }
    }

    #[test]
    fn seeds_get_past_the_checksums() {
        let passes = |seeds: &[Vec<u8>], read: fn(&[u8]) -> lakebed_format::Result<()>| {
            seeds.iter().for_each(|seed| read(seed).unwrap());
        };
        passes(&checkpoint::SEEDS, checkpoint::read);
        passes(&deletion_vector::SEEDS, deletion_vector::read);
        passes(&iceberg_metadata::SEEDS, iceberg_metadata::read);
        passes(&key_run::SEEDS, key_run::read);
        passes(&page::SEEDS, page::read);
        passes(&record::SEEDS, record::read);
        // Each sample is valid as one of the types.
        for of_sample in source_input::SEEDS.chunk_by(|a, b| a[2..] == b[2..]) {
            assert!(
                of_sample.iter().any(|seed| source_input::read(seed).is_ok()),
                "{:?}",
                source_input::read(&of_sample[0])
            );
        }
    }
}
