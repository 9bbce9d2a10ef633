//! The attention kernels for inference, on whole sequences that are not quantised.

use super::attention::{Added, Attention, Settings};
use super::prelude::*;

functions! {
    aclnnPromptFlashAttentionV3(
        query: In[HALVES], key: In[HALVES], value: In[HALVES], shift: Option<In>, mask: Option<In>,
        query_lengths: Option<Ints>, key_lengths: Option<Ints>, scale1: Option<In>, scale2: Option<In>,
        scale3: Option<In>, out_scale: Option<In>, _out_offset: Option<In>, heads: i64, scale: f64, before: i64,
        after: i64, layout: Text, _key_heads: i64, mode: i64, precision: i64, out: Out[HALVES],
    ) on Only910B |b| {
        refuse(&[shift, scale1, scale2, scale3, out_scale], [query_lengths, key_lengths])?;
        let settings = Settings { before, after, mode, ..unmasked(scale, heads, layout, precision) };
        infer(b, [query, key, value], mask, settings, out)
    };
    aclnnIncreFlashAttentionV4(
        query: In[HALVES], keys: InList[HALVES], values: InList[HALVES], shift: Option<In>, mask: Option<In>,
        lengths: Option<Ints>, scale1: Option<In>, scale2: Option<In>, scale3: Option<In>, out_scale: Option<In>,
        _out_offset: Option<In>, cache_scale: Option<In>, _cache_offset: Option<In>, pages: Option<In>,
        padding: Option<In>, heads: i64, scale: f64, layout: Text, _key_heads: i64, _page_size: i64, precision: i64,
        out: Out[HALVES],
    ) on Only910B |b| {
        refuse(&[shift, scale1, scale2, scale3, out_scale, cache_scale, pages, padding], [lengths, None])?;
        let ([key], [value]) = (keys, values) else { return Err(invalid!("the emulator lacks a cache in pieces")) };
        // There is one query, so a mask of two axes has a row for each sequence.
        let mask = mask.map(|mask| if mask.rank() == 2 { mask.unsqueezed(1) } else { mask.clone() });
        infer(b, [query, key, value], mask.as_ref(), unmasked(scale, heads, layout, precision), out)
    };
}

fn refuse(tensors: &[Option<&Value>], lengths: [Option<&[i64]>; 2]) -> Result {
    let are_absent = tensors.iter().all(|it| present(*it).is_none());
    let are_whole = lengths.iter().flatten().all(|it| it.is_empty());
    check!(are_absent && are_whole, "the emulator lacks shifts, lengths, pages and quantisation in this kernel");
    Ok(())
}

/// Settings in which only the mask hides a key.
fn unmasked(scale: f64, heads: i64, layout: &str, precision: i64) -> Settings<'_> {
    let (before, after, added) = (i32::MAX.into(), i32::MAX.into(), Added::default());
    Settings { prefix: None, scale, keep: 1.0, before, after, heads, layout, precision, mode: 0, added }
}

fn infer(b: &Builder, operands: [&Value; 3], mask: Option<&Value>, settings: Settings, out: &Value) -> Result {
    let mask = mask.map(|mask| if mask.rank() == 3 { mask.unsqueezed(1) } else { mask.clone() });
    Attention::new(b, operands, [None, None, mask.as_ref()], settings)?.infer(out)
}
