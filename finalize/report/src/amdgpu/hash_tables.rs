//! Which dynamic symbols a loader's lookup would find.
//!
//! Each chain is walked once, instead of once for each symbol, so that a table with few buckets costs no more.

use crate::elf::{File, Symbol, words};

/// For each symbol, whether every hash table leads to it. `None` if there is no table, or one is damaged.
pub(super) fn findable(file: &File, symbols: &[Symbol]) -> Option<Vec<bool>> {
    let info = &file.elf.dynamic.as_ref()?.info;
    let table_at = |offset: u64| file.bytes.get(usize::try_from(offset).ok()?..);
    let gnu = info.gnu_hash.map(|offset| findable_in_gnu(table_at(offset)?, symbols));
    let sysv = info.hash.map(|offset| findable_in_sysv(table_at(offset)?, symbols));
    match (gnu, sysv) {
        (Some(gnu), Some(sysv)) => Some(gnu?.into_iter().zip(sysv?).map(|(a, b)| a && b).collect()),
        (gnu, sysv) => gnu.or(sysv)?,
    }
}

/// Takes `count` words off the front of `table`.
fn take(table: &mut &[u8], count: usize) -> Option<Vec<u32>> {
    Some(words(table.split_off(..count.checked_mul(4)?)?).collect())
}

fn findable_in_sysv(mut table: &[u8], symbols: &[Symbol]) -> Option<Vec<bool>> {
    let [bucket_count, chain_count] = take(&mut table, 2)?.try_into().ok()?;
    let (buckets, chains) = (take(&mut table, bucket_count as usize)?, take(&mut table, chain_count as usize)?);
    let mut found = vec![None; symbols.len()];
    for (bucket, &first) in (0..).zip(&buckets) {
        let mut index = first as usize;
        while index != 0 {
            let in_its_bucket = sysv_hash(symbols.get(index)?.name) % bucket_count == bucket;
            if found.get_mut(index)?.replace(in_its_bucket).is_some() {
                return None;
            }
            index = *chains.get(index)? as usize;
        }
    }
    Some(found.into_iter().map(Option::unwrap_or_default).collect())
}

fn sysv_hash(name: &str) -> u32 {
    name.bytes().fold(0u32, |hash, byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ (hash >> 24 & 0xf0)) & 0x0fff_ffff
    })
}

fn gnu_hash(name: &str) -> u32 {
    name.bytes().fold(5381, |hash: u32, byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
}

fn findable_in_gnu(mut table: &[u8], symbols: &[Symbol]) -> Option<Vec<bool>> {
    let [bucket_count, first_hashed, bloom_size, bloom_shift] = take(&mut table, 4)?.try_into().ok()?;
    let bloom = take(&mut table, bloom_size as usize * 2)?;
    let buckets = take(&mut table, bucket_count as usize)?;
    // An image with nothing in it has no symbols, not even the null one.
    let chains = take(&mut table, symbols.len().saturating_sub(first_hashed as usize))?;
    let passes_bloom = |hash: u32| {
        let word = ((hash / 64) & bloom_size.checked_sub(1)?) as usize;
        let bits = u64::from(*bloom.get(2 * word)?) | u64::from(*bloom.get(2 * word + 1)?) << 32;
        Some(bits >> (hash % 64) & bits >> (hash.checked_shr(bloom_shift)? % 64) & 1 == 1)
    };
    let mut found = vec![None; symbols.len()];
    for (bucket, &first) in (0..).zip(&buckets).filter(|(_, first)| **first != 0) {
        for index in first as usize.. {
            let stored = *chains.get(index.checked_sub(first_hashed as usize)?)?;
            let hash = gnu_hash(symbols.get(index)?.name);
            let matches = hash % bucket_count == bucket && hash | 1 == stored | 1 && passes_bloom(hash)?;
            if found.get_mut(index)?.replace(matches).is_some() {
                return None;
            }
            if stored & 1 == 1 {
                break;
            }
        }
    }
    Some(found.into_iter().map(Option::unwrap_or_default).collect())
}
