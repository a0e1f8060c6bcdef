//! Joins many arrays into one. Each part is copied, and freed, by a worker; nothing is zeroed first.

use arrow::array::{Array, NullBufferBuilder, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

use crate::scatter::Scatter;

/// A view holds so many bytes itself. That of a longer value has the number of a buffer from this bit on.
const INLINE_BYTES: u32 = 12;
const BUFFER_SHIFT: u32 = 64;

/// The values of all `parts`, each as `change` makes it, which is told the part's place.
pub(crate) fn concat_values<T: ArrowNativeType>(
    parts: Vec<ScalarBuffer<T>>,
    scatter: &Scatter<'_>,
    change: impl Fn(usize, T) -> T + Send + Sync,
) -> Vec<T> {
    let rows = parts.iter().map(|part| part.len()).sum();
    let mut values = Vec::with_capacity(rows);
    let mut rest = values.spare_capacity_mut();
    let shares = parts.into_iter().map(|part| (rest.split_off_mut(..part.len()).unwrap_or_default(), part));
    let written = scatter.each(shares.enumerate(), |(place, (share, part))| {
        share.iter_mut().zip(&part[..]).for_each(|(slot, &value)| _ = slot.write(change(place, value)));
        share.len()
    });
    assert_eq!(written.into_iter().sum::<usize>(), rows);
    // SAFETY: the shares follow each other from the start, each was filled, and together they have `rows`.
    unsafe { values.set_len(rows) };
    values
}

pub(crate) fn concat_nulls(parts: &[impl Array]) -> Option<NullBuffer> {
    let mut nulls = NullBufferBuilder::new(parts.iter().map(Array::len).sum());
    for part in parts {
        match part.nulls() {
            Some(own) => nulls.append_buffer(own),
            None => nulls.append_n_non_nulls(part.len()),
        }
    }
    nulls.finish()
}

/// Only the views are copied.
pub(crate) fn concat_texts(parts: Vec<StringViewArray>, scatter: &Scatter<'_>) -> StringViewArray {
    let (nulls, mut buffers) = (concat_nulls(&parts), Vec::<Buffer>::new());
    let take_apart = |part: StringViewArray| {
        let first_buffer = buffers.len() as u128;
        buffers.extend(part.data_buffers().iter().cloned());
        (part.views().clone(), first_buffer << BUFFER_SHIFT)
    };
    let (views, shifts): (Vec<_>, Vec<_>) = parts.into_iter().map(take_apart).unzip();
    assert!(i32::try_from(buffers.len()).is_ok());
    let views = concat_values(views, scatter, |part, view| {
        view.wrapping_add(if view as u32 > INLINE_BYTES { shifts[part] } else { 0 })
    });
    // SAFETY: each view is one of a sound array, and names the same buffer by its new number.
    unsafe { StringViewArray::new_unchecked(views.into(), buffers.into(), nulls) }
}
