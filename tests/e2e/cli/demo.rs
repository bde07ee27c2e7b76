//! `lake demo`.

use std::fs;

use super::assert_says;
use super::shell::Shell;

#[test]
fn demo_needs_nothing_but_an_empty_folder() {
    let shell = Shell::empty();
    let finished = shell.run("demo --count 2000");
    assert_eq!(finished.stderr, "");
    assert_says(
        &finished.ok(),
        &[
            "Sent 2,000 orders",
            "value at /quantity",
            "INVALID_RECORD",
            "times smaller",
            "FROM 'lake-demo/lake/orders/*/*.parquet'",
        ],
    );
    let compare = "retail compare --json --output lake-demo/output/json --data-lake lake-demo/lake";
    assert_eq!(shell.run(compare).json()["parquet"]["events"], 2000);
}

#[test]
fn demo_leaves_alone_what_is_there_and_what_the_settings_name() {
    let shell = Shell::empty();
    shell.write(".env", "DATA_LAKE=mine\nSTORAGE_ENGINE=mine\n");
    shell.write("lake-demo", "notes");
    fs::create_dir(shell.path("lake-demo-2")).unwrap();
    for folder in ["lake-demo-3", "lake-demo-4"] {
        let said = shell.run("demo --count 1").ok();
        assert_says(&said, &["Sent 1 order ", &format!("cd {folder} ")]);
    }
    assert_eq!(shell.read("lake-demo"), "notes");
    let entries = |folder| fs::read_dir(shell.path(folder)).unwrap().count();
    assert_eq!((entries(""), entries("lake-demo-2")), (5, 0));
}
