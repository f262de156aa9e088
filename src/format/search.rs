//! Searching a sorted slice whose items are spread about evenly.

/// As [`slice::partition_point`], going outwards from `guess`. A good guess spares the search its cache misses, and a
/// bad one at most doubles its steps.
#[inline]
pub(crate) fn partition_point_near<T>(items: &[T], guess: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let (mut low, mut high, mut step) = (guess.min(items.len()), guess.min(items.len()), 1);
    while low > 0 && !is_before(&items[low - 1]) {
        high = low - 1;
        (low, step) = (high.saturating_sub(step - 1), 2 * step);
    }
    while items.get(high).is_some_and(&is_before) {
        low = high + 1;
        (high, step) = ((low + step - 1).min(items.len()), 2 * step);
    }
    low + items[low..high].partition_point(is_before)
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_guess_finds_the_same_point() {
        for len in 0..40 {
            let items: Vec<usize> = (0..len).collect();
            for (point, guess) in (0..=len).flat_map(|point| (0..len + 3).map(move |guess| (point, guess))) {
                assert_eq!(super::partition_point_near(&items, guess, |&item| item < point), point);
            }
        }
    }
}
