//! Every `.ir` file under `snapshots/` is a test. `cargo insta review` or `irc test snapshots --update` accepts a change.

use irc::Program;

#[test]
fn snapshots_match_and_read_back() {
    for file in irc::snapshot::programs("snapshots").unwrap() {
        let output = irc::snapshot::render(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let folder = file.parent().unwrap().canonicalize().unwrap();
        insta::with_settings!({snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(file.file_stem().unwrap().to_str().unwrap(), output);
        });
        if output.starts_with("mesh ") || output.starts_with("func ") {
            let again = Program::parse(&output).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
            assert_eq!(again.to_string(), output, "{} does not read back", file.display());
        }
    }
}
