use irc::Format;

use super::on;
use crate::support::parse;

const SHARDED: &str = r#"
    mesh world = [tp = 2]
    func f(%x: f32[B, 32@tp] on world, %w: f32[32, 48]) {
      %"a \"quoted\"\nname" = matmul(%x, %w)
      return %"a \"quoted\"\nname"
    }"#;

#[test]
fn mlir_shows_kernels_and_collectives_and_keeps_names_as_text() {
    let text = parse(SHARDED).emit(Format::Mlir, &on("portable")).unwrap();
    for part in ["func.func @kernel0(", "func.func @main(", "call @dist.", r"\22quoted"] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    assert!(text.lines().all(|line| !line.starts_with("name")));
}

#[test]
fn the_vector_width_follows_the_target() {
    for (cpu, vector) in [("portable", "<4 x float>"), ("avx2", "<8 x float>"), ("avx512", "<16 x float>")] {
        let text = parse(SHARDED).emit(Format::Llvm, &on(cpu)).unwrap();
        assert!(text.contains(&format!("call {vector} @llvm.fmuladd")), "{cpu}: {text}");
    }
}
