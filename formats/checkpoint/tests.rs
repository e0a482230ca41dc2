use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use irc_dialects::interp::Tensor;
use irc_dialects::ir::ElementType;

use super::*;

/// The region with one span a factor.
fn region(dims: &[&[(usize, std::ops::Range<usize>)]]) -> Region {
    Region(dims.iter().map(|spans| spans.iter().cloned().map(|(size, held)| Span { size, held }).collect()).collect())
}

/// A region of the array whose elements are their own row-major numbers.
fn numbered(region: &Region) -> Tensor {
    let mut numbers = vec![0];
    for Span { size, held } in region.0.iter().flatten() {
        numbers = numbers.iter().flat_map(|outer| held.clone().map(move |at| outer * size + at)).collect();
    }
    Tensor::new(&region.shape(), numbers.into_iter().map(|number| number as u32).collect()).unwrap()
}

/// Stores that array as these blocks, and gives the checkpoint's folder.
fn stored(folder: &Path, shape: &[usize], blocks: &[Region]) -> PathBuf {
    let (folder, mut files) = (Folder(folder.into()), BTreeMap::new());
    let draft = folder.draft(None).unwrap();
    for (rank, block) in blocks.iter().enumerate().filter(|(_, block)| !block.is_empty()) {
        files.insert(rank, write_rank(&folder.unfinished(), rank, &[("w".into(), numbered(block))].into()).unwrap());
    }
    let array = StoredArray::new(ElementType::U32, shape, Grid::of(blocks.iter().cloned().enumerate().collect()));
    draft.commit(&Index { position: Position::default(), files, arrays: [("w".into(), array)].into() }, 1).unwrap();
    folder.0.join("step-0")
}

#[test]
fn any_region_is_read_from_any_blocks() {
    let cuttings = [
        vec![Region::whole(&[5, 12])],
        [3..5, 5..5, 0..3].map(|rows| region(&[&[(5, rows)], &[(12, 0..12)]])).into(),
        [0..7, 7..12].map(|columns| region(&[&[(5, 0..5)], &[(12, columns)]])).into(),
        [0..1, 1..4].map(|inner| region(&[&[(5, 0..5)], &[(3, 0..3), (4, inner)]])).into(),
        (0..8)
            .map(|rank| [rank & 1, rank >> 2, rank >> 1 & 1])
            .map(|[a, b, c]| region(&[&[(5, a..1 + 4 * a)], &[(2, b..b + 1), (6, 4 * c..4 + 2 * c)]]))
            .collect(),
    ];
    for blocks in &cuttings {
        let folder = tempfile::tempdir().unwrap();
        let mut checkpoint = Checkpoint::open(&stored(folder.path(), &[5, 12], blocks)).unwrap();
        for wanted in cuttings.iter().flatten() {
            let (found, expected) = (checkpoint.read("w", wanted).unwrap(), numbered(wanted));
            assert_eq!(
                (found.shape(), found.bytes()),
                (expected.shape(), expected.bytes()),
                "{wanted:?} of {blocks:?}"
            );
        }
    }
}

#[test]
fn only_the_files_and_chunks_that_a_region_needs_are_read() {
    const CHUNK: usize = 1 << 18;
    let chunks = |range: std::ops::Range<usize>| region(&[&[(3 * CHUNK, range.start * CHUNK..range.end * CHUNK)]]);
    let folder = tempfile::tempdir().unwrap();
    let step = stored(folder.path(), &[3 * CHUNK], &[chunks(0..2), chunks(2..3)]);
    std::fs::remove_file(step.join("rank-1.safetensors")).unwrap();
    let mut bytes = std::fs::read(step.join("rank-0.safetensors")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(step.join("rank-0.safetensors"), bytes).unwrap();

    let mut checkpoint = Checkpoint::open(&step).unwrap();
    assert_eq!(checkpoint.read("w", &chunks(0..1)).unwrap().bytes(), numbered(&chunks(0..1)).bytes());
    assert!(checkpoint.read("w", &chunks(1..2)).unwrap_err().message().contains("do not match their checksum"));
    assert!(checkpoint.read("w", &chunks(2..3)).unwrap_err().message().contains("rank-1.safetensors"));
}

#[test]
fn one_run_writes_at_a_time() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder(scratch.path().into());
    let first = folder.draft(None).unwrap();
    assert!(folder.draft(None).err().unwrap().message().contains("another run is writing"));
    drop(first);
    assert!(folder.draft(None).is_ok());
}
