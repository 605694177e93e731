//! What messages hold, and the sizes of mixed ones.

use std::mem::MaybeUninit;

use crate::Result;

const FIXED_BYTES: usize = 64;
/// The step in which a mixed payload is written and checked.
const BLOCK_BYTES: usize = 32;
const SHAPES: usize = 1 << 16;

/// The size of each mixed message. bench/peers/traffic is their source.
pub struct Sizes(Box<[u16; SHAPES]>);

impl Sizes {
    pub fn read(dir: &str) -> Result<Self> {
        let shapes = std::fs::read(format!("{dir}/traffic"))?;
        let sizes: Box<[u16]> = shapes
            .chunks_exact(4)
            .map(|shape| u16::from_le_bytes([shape[0], shape[1]]))
            .collect();
        Ok(Self(sizes.try_into().or(Err("traffic is cut short"))?))
    }

    pub fn of(&self, number: u64) -> usize {
        self.0[number as usize % SHAPES].into()
    }
}

#[inline(always)]
fn fill_words(bytes: &mut [MaybeUninit<u8>], value: u64) {
    for word in bytes.as_chunks_mut::<8>().0 {
        *word = value.to_le_bytes().map(MaybeUninit::new);
    }
}

#[inline(always)]
fn differences(bytes: &[u8], value: u64) -> u64 {
    let words = bytes.as_chunks::<8>().0.iter();
    words.fold(0, |all, word| all | (u64::from_le_bytes(*word) ^ value))
}

/// Repeats value over the first 64 bytes.
#[inline(always)]
pub fn fill(payload: &mut [MaybeUninit<u8>], value: u64) {
    fill_words(&mut payload[..FIXED_BYTES], value);
}

/// Returns the value that `fill` wrote.
#[inline(always)]
pub fn checked(payload: &[u8]) -> Result<u64> {
    let value = u64::from_le_bytes(payload[..8].try_into()?);
    if differences(&payload[..FIXED_BYTES], value) != 0 {
        return Err("a payload is torn".into());
    }
    Ok(value)
}

/// Repeats value over all the bytes. The last block overlaps the one before it,
/// so its words are rotated to match.
#[inline(always)]
pub fn fill_mixed(payload: &mut [MaybeUninit<u8>], value: u64) {
    let last = payload.len() - BLOCK_BYTES;
    for at in (0..last).step_by(BLOCK_BYTES) {
        fill_words(&mut payload[at..at + BLOCK_BYTES], value);
    }
    fill_words(&mut payload[last..], value.rotate_right(8 * last as u32));
}

/// Reports whether a payload is size bytes, all as `fill_mixed` writes them.
#[inline(always)]
pub fn is_mixed(payload: &[u8], size: usize, value: u64) -> bool {
    if payload.len() != size {
        return false;
    }
    let last = size - BLOCK_BYTES;
    let mut all = 0;
    for at in (0..last).step_by(BLOCK_BYTES) {
        all |= differences(&payload[at..at + BLOCK_BYTES], value);
    }
    all | differences(&payload[last..], value.rotate_right(8 * last as u32)) == 0
}
