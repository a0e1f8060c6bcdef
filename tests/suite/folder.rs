//! What people do to a lake's folder while a handle has it open.

use std::fs;
use std::path::{Path, PathBuf};

use lakebed_sql::Session;
use lakebed_table::{ErrorKind, Lake, Result};

use crate::fixture::lines;

fn open(folder: &Path) -> Session {
    let mut session = Session::new(Lake::open(folder).unwrap());
    session.execute("SET auto_compaction = false").unwrap();
    session
}

fn rows(session: &mut Session, query: &str) -> Result<Vec<String>> {
    lines(session.execute(query)?.into_rows()?)
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn copy_folder(from: &Path, to: &Path) {
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

#[test]
fn a_handle_does_not_commit_to_another_copy_of_its_lake() {
    // The handle makes three commits after the copy is taken, so the copy is behind, level or ahead.
    for commits_in_copy in 0..6 {
        let parent = tempfile::tempdir().unwrap();
        let [lake, copy, aside] = ["lake", "copy", "aside"].map(|name| parent.path().join(name));
        let mut handle = open(&lake);
        handle.execute("CREATE TABLE t AS SELECT 0 AS x").unwrap();
        copy_folder(&lake, &copy);
        for _ in 0..3 {
            handle.execute("INSERT INTO t VALUES (1)").unwrap();
        }
        for _ in 0..commits_in_copy {
            open(&copy).execute("INSERT INTO t VALUES (100)").unwrap();
        }
        fs::rename(&lake, aside).unwrap();
        fs::rename(&copy, &lake).unwrap();

        let error = handle.execute("INSERT INTO t VALUES (1)").unwrap_err();
        assert!(error.to_string().contains("copy"), "{commits_in_copy}: {error}");
        let sum = rows(&mut open(&lake), "SELECT sum(x) FROM t").unwrap();
        assert_eq!(sum, [(100 * commits_in_copy).to_string()]);
        assert!(lakebed_compaction::check(&Lake::open(&lake).unwrap()).unwrap().is_empty());
    }
}

#[test]
fn a_data_file_that_is_cut_short_while_it_is_mapped_is_an_error_that_names_it() {
    for kept_share in [0.0, 0.5] {
        let folder = tempfile::tempdir().unwrap();
        let mut session = open(folder.path());
        session
            .execute("CREATE TABLE t AS SELECT id, md5(CAST(id AS STRING)) AS s FROM range(100000)")
            .unwrap();
        assert_eq!(rows(&mut session, "SELECT count(*) FROM t WHERE s LIKE '%x%'").unwrap(), ["0"]);
        let files = files_under(folder.path());
        let path = files.iter().find(|path| path.extension().is_some_and(|kind| kind == "parquet")).unwrap();
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_len((file.metadata().unwrap().len() as f64 * kept_share) as u64).unwrap();

        let error = rows(&mut session, "SELECT count(*) FROM t WHERE s LIKE '%y%'").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
        assert!(error.to_string().contains(path.file_name().unwrap().to_str().unwrap()), "{error}");
    }
}
