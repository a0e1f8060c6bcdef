//! The README's tour and the completions, through the real binary.

#[test]
fn the_tour_loads_prunes_and_travels_in_time() {
    let lake = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_lakebed"));
    let output = command
        .arg("sql")
        .arg(lake.path())
        .args(["--format", "csv", "-f", "../docs/tour.sql"])
        .output()
        .unwrap();
    let rows = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(rows.contains("files_read=1, files_pruned=15 (by_partition=12, by_bucket=3"), "{rows}");
    assert!(rows.ends_with("before,1000000\nnow,1000001\n"), "{rows}");
}

#[test]
fn bash_completes_a_flag() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(lakebed sql --fo); COMP_CWORD=2
        _lakebed lakebed --fo sql; echo "${COMPREPLY[@]}""#;
    let output = std::process::Command::new("bash")
        .args(["-c", script, env!("CARGO_BIN_EXE_lakebed")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "--format\n");
}
