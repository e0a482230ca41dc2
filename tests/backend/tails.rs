//! The last, partly filled vector of a row. Its mask is a constant in a product with bound sizes that is so
//! deep that a task takes one panel.

use irc::{Arrays, ElementType, Tensor};

use super::{assert_kernels_agree, cpus, on};
use crate::support::parse;

#[test]
fn a_sixteen_bit_product_stores_one_last_column() {
    for element in ["f16", "bf16"] {
        let text = format!("func f(%a: {element}[4, 768], %b: {element}[768, 17]) {{ %y = matmul(%a, %b) return %y }}");
        assert_kernels_agree(&parse(&text), &[], &[&[]]);
    }
}

#[test]
fn a_narrowed_integer_is_stored_at_its_own_width() {
    // Of 25 elements, the last is alone in the second register of its vector.
    for (from, to, length) in [("i32", "i16", 17), ("i32", "u8", 17), ("i64", "i32", 25), ("u16", "i8", 17)] {
        let text = format!(
            "func f(%a: f32[4, 768], %b: f32[768, {length}], %x: {from}[4, {length}]) {{
               %product = matmul(%a, %b)
               %whole = cast(%product, to = {from})
               %sum = add(%whole, %x)
               %y = cast(%sum, to = {to})
               return %y
             }}"
        );
        assert_kernels_agree(&parse(&text), &[], &[&[]]);
    }
}

#[test]
fn a_huge_unsigned_index_does_not_count_from_the_end() {
    let program = parse("func f(%x: f32[4], %at: u64[1]) { %y = gather(%x, %at, axis = 0) return %y }");
    let at = Tensor::from_bytes(ElementType::U64, &[1], vec![0xff; 8]).unwrap();
    let inputs: Arrays = [("x", Tensor::new(&[4], vec![0f32; 4]).unwrap()), ("at", at)].into_iter().collect();
    for cpu in cpus() {
        let error = program.compile(&on(cpu)).unwrap().run(&inputs).unwrap_err();
        assert!(error.to_string().contains("out of range"), "{error}");
    }
}
