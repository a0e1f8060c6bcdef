//! Makes a test of the Rust examples on each page of the manual. A page's examples see what the earlier
//! ones declared, and `"my-lake"` is a new folder.

use std::path::{Path, PathBuf};

fn main() -> std::io::Result<()> {
    let pages = std::fs::read_dir("../docs")?.map(|entry| entry.map(|entry| entry.path()));
    let mut tests = String::new();
    for page in pages.chain([Ok(PathBuf::from("../README.md"))]) {
        let page = page?;
        if page.extension().is_some_and(|extension| extension == "md") {
            tests += &test_of(&page, &std::fs::read_to_string(&page)?).unwrap_or_default();
        }
    }
    println!("cargo::rerun-if-changed=../docs\ncargo::rerun-if-changed=../README.md");
    std::fs::write(Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join("manual.rs"), tests)
}

fn test_of(page: &Path, text: &str) -> Option<String> {
    let examples: Vec<&str> =
        text.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let body = examples
        .into_iter()
        .rev()
        .map(str::to_owned)
        .reduce(|later, example| format!("{example}{{\n{later}}}\n"))?;
    let name = page.file_stem()?.to_str()?.to_lowercase().replace('-', "_");
    let body = body.replace("\"my-lake\"", "&folder");
    Some(format!(
        "#[test]\nfn the_examples_of_{name}_run() {{ run(async |folder| {{\n{body}\nOk(()) }}) }}\n"
    ))
}
